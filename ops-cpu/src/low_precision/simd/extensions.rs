//! The setting that turns extensions off.

use std::sync::LazyLock;

use remx_sdk::error;

const VARIABLE: &str = "REMX_CPU_WITHOUT";
const EXTENSIONS: [&str; 4] = ["vnni", "bf16", "amx", "dotprod"];

/// False if the user has turned it off. A bad setting fails the running call.
pub(super) fn is_allowed(extension: &str) -> bool {
    static SETTING: LazyLock<String> =
        LazyLock::new(|| std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into());
    let mut names = SETTING.split(',').map(str::trim).filter(|name| !name.is_empty());
    if let Some(name) = names.clone().find(|name| !EXTENSIONS.contains(name)) {
        error!("{VARIABLE} has '{name}'; expected some of {}", EXTENSIONS.join(", ")).unwind();
    }
    names.all(|name| name != extension)
}
