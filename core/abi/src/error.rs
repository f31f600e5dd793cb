use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use abi_stable::StableAbi;

use crate::{RResult, RString};

/// Chooses the exception class that a frontend raises.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorKind(pub u32);

impl ErrorKind {
    pub const GENERAL: Self = Self(0);
    // In Python the rest are not `MXNetError`s, so use them only where MXNet does.
    pub const VALUE: Self = Self(1);
    pub const TYPE: Self = Self(2);
    pub const INDEX: Self = Self(3);
}

/// A failure, with a message for the user.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: RString,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A [`Result`] as it crosses the boundary.
pub type Outcome<T> = RResult<T, Error>;

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::GENERAL, message: message.into().into() }
    }

    /// Ends the body of the nearest [`guard`] with this error. Unlike a panic, it prints nothing.
    pub fn unwind(self) -> ! {
        std::panic::resume_unwind(Box::new(self))
    }

    /// A payload that is an `Error` was thrown on purpose, and stays as it is.
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        if let Some(error) = payload.downcast_ref::<Self>() {
            return error.clone();
        }
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        let place = PANIC_PLACE.try_with(Cell::take).ok().flatten();
        let place = place.map_or(String::new(), |place| format!(" (at {place})"));
        Self::new(format!("panicked: {}{place}", text.unwrap_or("no message")))
    }

    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Says where the error happened, in front of its message.
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self { kind: self.kind, message: format!("{place}: {}", self.message).into() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}

thread_local!(static PANIC_PLACE: Cell<Option<String>> = const { Cell::new(None) });

/// Whether a place is outside the standard library, the SDK and the crates from a registry.
fn is_authors(place: &str) -> bool {
    !["/rustc/", "/registry/src/", "core/sdk/src/", "core/abi/src/"]
        .iter()
        .any(|it| place.contains(it))
}

/// The innermost line of the author's on the stack. Only a library with line tables shows one.
fn caller() -> Option<String> {
    let trace = std::backtrace::Backtrace::force_capture().to_string();
    let own = trace.lines().take_while(|line| !line.contains("remx_abi::error::guard"));
    let mut places = own.filter_map(|line| line.trim_start().strip_prefix("at "));
    Some(places.find(|place| is_authors(place))?.rsplit_once(':')?.0.into())
}

/// Makes the error of each panic in this library name its file and line. Call it once.
pub fn locate_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(|at| format!("{}:{}", at.file(), at.line()));
        let place =
            place.map(|place| if is_authors(&place) { place } else { caller().unwrap_or(place) });
        let _ = PANIC_PLACE.try_with(|last| last.set(place));
        report(panic);
    }));
}

/// Runs the body of an entry point, and turns a panic into an error.
pub fn guard<T>(body: impl FnOnce() -> Result<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|payload| Err(Error::from_panic(&*payload)))
        .into()
}

/// Makes an [`Error`] from a format string.
#[macro_export]
macro_rules! error {
    ($($message:tt)+) => { $crate::Error::new(::std::format!($($message)+)) };
}

/// Returns an [`Error`] made from a format string.
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => { return ::std::result::Result::Err($crate::error!($($message)+)) };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($message)+),
        }
    };
}
