//! Commands to a profiler, which may be that of a key-value store's servers.

use std::path::Path;

use remx_abi::{Result, bail};

use super::kvstore::KvStore;
use crate::profiler::{self, Config};

/// MXNet's number for them, among the commands to a server.
pub const HEAD: i32 = 5;

type Settings = Vec<(String, String)>;

pub enum Command {
    Configure(Settings),
    Run(bool),
    Pause(bool),
    Dump { is_last: bool },
}

fn config(settings: &Settings) -> Result<Config> {
    let pairs = settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    Config::parse(&pairs.collect::<Vec<_>>())
}

impl Command {
    pub fn run(&self) -> Result<()> {
        match *self {
            Self::Configure(ref settings) => profiler::configure(config(settings)?),
            Self::Run(is_running) => profiler::set_running(is_running),
            Self::Pause(is_paused) => {
                profiler::set_paused(is_paused);
                Ok(())
            }
            Self::Dump { is_last } => profiler::dump(is_last),
        }
    }

    /// Servers may share a folder, so each puts its rank before the name of its file.
    pub fn run_on_server(&self, rank: u32) -> Result<()> {
        let Self::Configure(settings) = self else { return self.run() };
        let mut config = config(settings)?;
        let name = Path::new(config.path.file_name().unwrap_or_default()).display();
        config.path = config.path.with_file_name(format!("rank{rank}_{name}"));
        profiler::configure(config)
    }

    /// Every worker runs the same script, so only the first is heard.
    pub fn send_to_servers(&self, store: Option<&KvStore>) -> Result<()> {
        let has_servers = store.map_or(Ok(0), KvStore::server_count)? > 0;
        let Some(store) = store.filter(|_| has_servers) else {
            bail!("there are no servers to profile");
        };
        let (name, flag, settings) = match *self {
            Self::Configure(ref settings) => ("configure", false, &settings[..]),
            Self::Run(flag) => ("run", flag, &[][..]),
            Self::Pause(flag) => ("pause", flag, &[][..]),
            Self::Dump { is_last } => ("dump", is_last, &[][..]),
        };
        match store.group()?[0] {
            0 => store.send_command(HEAD, &serde_json::to_string(&(name, flag, settings))?),
            _ => Ok(()),
        }
    }

    pub fn parse(body: &str) -> Result<Self> {
        let (name, flag, settings): (String, bool, Settings) = serde_json::from_str(body)?;
        Ok(match name.as_str() {
            "configure" => Self::Configure(settings),
            "run" => Self::Run(flag),
            "pause" => Self::Pause(flag),
            "dump" => Self::Dump { is_last: flag },
            _ => bail!("the profiler has no command '{name}'"),
        })
    }
}
