//! What the launcher has told this process.

use std::collections::BTreeMap;
use std::str::FromStr;

use parking_lot::Mutex;
use remx_sdk::prelude::*;

static OVERRIDES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

pub fn configure(settings: &[(&str, &str)]) {
    OVERRIDES.lock().extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
}

pub fn text(name: &str) -> Option<String> {
    let given = OVERRIDES.lock().get(name).cloned().or_else(|| std::env::var(name).ok());
    given.filter(|text| !text.is_empty())
}

pub fn number<T: FromStr>(name: &str) -> Result<Option<T>> {
    let parse = |text: String| {
        text.parse().map_err(|_| error!("{name} must be a whole number, but is '{text}'"))
    };
    text(name).map(parse).transpose()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Launcher {
    OpenMpi,
    /// MPICH's, or another that speaks its protocol.
    Hydra,
    Slurm,
}

/// This process among all that were started, servers included.
pub struct Place {
    pub launcher: Launcher,
    pub rank: usize,
    pub size: usize,
}

pub fn place() -> Result<Option<Place>> {
    for (launcher, rank, size) in [
        (Launcher::OpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        (Launcher::Hydra, "PMI_RANK", "PMI_SIZE"),
        (Launcher::Slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ] {
        if let (Some(rank), Some(size)) = (number(rank)?, number(size)?) {
            return Ok(Some(Place { launcher, rank, size }));
        }
    }
    Ok(None)
}

/// Without `DMLC_ROLE`, the last `DMLC_NUM_SERVER` processes are the servers. An old launcher's
/// scheduler counts as one, so that it fails at once.
pub fn is_server() -> Result<bool> {
    if let Some(role) = text("DMLC_ROLE") {
        let is_known = matches!(role.as_str(), "worker" | "server" | "scheduler");
        ensure!(is_known, "DMLC_ROLE must be worker or server, but is '{role}'");
        return Ok(role != "worker");
    }
    let Some(servers) = number::<usize>("DMLC_NUM_SERVER")? else { return Ok(false) };
    Ok(place()?.is_some_and(|place| place.rank + servers >= place.size))
}

pub fn advice() -> String {
    let workers = text("DMLC_NUM_WORKER").unwrap_or("WORKERS".into());
    let servers = text("DMLC_NUM_SERVER").map_or(String::new(), |count| format!(" -s {count}"));
    format!("Start the whole job with: remx launch -n {workers}{servers} remx run SCRIPT")
}
