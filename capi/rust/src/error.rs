use std::fmt;

/// A message that names the operator, argument or file at fault.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(pub(crate) String);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        Self(format!("{context}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// As `Display`, since that is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
