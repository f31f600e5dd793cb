//! The host that loaded this plugin. In a unit test there is none.

use std::sync::OnceLock;

use remx_abi::{HostRef, NamedTable, Result, error};

static HOST: OnceLock<HostRef> = OnceLock::new();

pub(crate) fn connect(host: HostRef) {
    if HOST.set(host).is_ok() {
        remx_abi::locate_panics();
    }
}

pub(crate) fn host() -> Option<HostRef> {
    HOST.get().copied()
}

/// One of the host's tables, checked at first use.
pub(crate) struct HostTable<T>(OnceLock<Result<T>>);

impl<T: NamedTable> HostTable<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn get(&self) -> Result<T> {
        let open = || {
            let table = host().and_then(|host| host.table()(T::NAME.into()).into_option());
            table.ok_or_else(|| error!("the host has no {} table", T::NAME))?.open()
        };
        self.0.get_or_init(open).clone()
    }
}

/// Shows a warning to the user.
pub fn warn(message: &str) {
    match host() {
        Some(host) => host.warn()(message.into()),
        None => eprintln!("{message}"),
    }
}
