//! NNVM's graphs: symbols with attributes of their own, which passes read and write.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::sync::{Mutex, MutexGuard, PoisonError};

use remx_abi::{Result, bail, ensure, error};
use remx_runtime::base::Boxed;
use remx_runtime::symbol::{Symbol, SymbolCell};
use serde_json::{Value, json};

use crate::ffi::{Handle, List, New, Out, Text, slot, status};
use crate::library::with_plugins;
use crate::subgraph::partition;
use crate::symbol::without_amp_casts;

#[derive(Clone)]
enum Attr {
    /// The name of a type, and a value.
    Json(Value),
    Outputs(Symbol),
}

#[derive(Clone)]
struct Contents {
    symbol: Symbol,
    attrs: BTreeMap<String, Attr>,
}

struct Graph(Mutex<Contents>);

impl Boxed for Graph {
    const KIND: &'static str = "GraphHandle";
}

impl Graph {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_attr(&self, key: &str, attr: Attr) {
        // Dropping a symbol can call a frontend, so the lock is released first.
        let former = self.contents().attrs.insert(key.into(), attr);
        drop(former);
    }
}

impl From<Symbol> for Contents {
    fn from(symbol: Symbol) -> Self {
        Self { symbol, attrs: BTreeMap::new() }
    }
}

impl Contents {
    fn json_text(&self) -> Option<&str> {
        match self.attrs.get("json")? {
            Attr::Json(pair) => pair[1].as_str(),
            Attr::Outputs(_) => None,
        }
    }

    fn after(mut self, pass: &str) -> Result<Self> {
        match pass {
            "SaveJSON" => {
                let saved = Attr::Json(json!(["str", self.symbol.listing().to_json()]));
                self.attrs.insert("json".into(), saved);
            }
            "LoadJSON" | "LoadLegacyJSON" => {
                let text = self.json_text().ok_or_else(|| error!("there is no string 'json'"))?;
                return Ok(Symbol::from_json(text.as_bytes())?.into());
            }
            "RemoveAmpCast" => self.symbol = without_amp_casts(&self.symbol),
            _ => self.symbol = partition(&self.symbol, pass, None)?,
        }
        Ok(self)
    }
}

#[unsafe(no_mangle)]
extern "C" fn NNGraphCreate(symbol: Handle<SymbolCell>, out: New<Graph>) -> c_int {
    status(|| out.hand(Graph(Mutex::new(symbol.symbol()?.into()))))
}

#[unsafe(no_mangle)]
extern "C" fn NNGraphFree(graph: Handle<Graph>) -> c_int {
    status(|| graph.free())
}

#[unsafe(no_mangle)]
extern "C" fn NNGraphGetSymbol(graph: Handle<Graph>, out: New<SymbolCell>) -> c_int {
    status(|| out.hand(graph.get()?.contents().symbol.clone().into()))
}

/// The value is a list of a type's name and a value, such as `["str", "text"]`.
#[unsafe(no_mangle)]
extern "C" fn NNGraphSetJSONAttr(graph: Handle<Graph>, key: Text, value: Text) -> c_int {
    status(|| {
        let (key, value) = (key.get()?, serde_json::from_str::<Value>(value.get()?));
        let value = value.map_err(|error| error!("the attribute {key} is not JSON: {error}"))?;
        let is_pair = matches!(value.as_array().map(Vec::as_slice), Some([Value::String(_), _]));
        ensure!(is_pair, "the attribute {key} must be a list of a type's name and a value");
        graph.get().map(|graph| graph.set_attr(key, Attr::Json(value)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn NNGraphGetJSONAttr(
    graph: Handle<Graph>,
    key: Text,
    out: Out<*const c_char>,
    found: Out<c_int>,
) -> c_int {
    status(|| {
        let key = key.get()?;
        match graph.get()?.contents().attrs.get(key) {
            Some(Attr::Json(value)) => out.set(slot!().text(value.to_string())).and(found.set(1)),
            Some(Attr::Outputs(symbol)) => {
                bail!("the attribute {key} is not JSON, but {}", symbol.output_names().join(", "))
            }
            None => found.set(0),
        }
    })
}

/// Sets an attribute to the outputs of a symbol.
#[unsafe(no_mangle)]
extern "C" fn NNGraphSetNodeEntryListAttr_(
    graph: Handle<Graph>,
    key: Text,
    outputs: Handle<SymbolCell>,
) -> c_int {
    status(|| {
        graph.get()?.set_attr(key.get()?, Attr::Outputs(outputs.symbol()?));
        Ok(())
    })
}

/// The passes are SaveJSON, LoadJSON and LoadLegacyJSON, which use the attribute `json`;
/// RemoveAmpCast; and those of plugins.
#[unsafe(no_mangle)]
extern "C" fn NNGraphApplyPasses(
    graph: Handle<Graph>,
    count: u32,
    passes: List<Text>,
    out: New<Graph>,
) -> c_int {
    with_plugins(|| {
        let mut contents = graph.get()?.contents().clone();
        for pass in passes.texts(count)? {
            contents = contents.after(pass).map_err(|error| error.within(pass))?;
        }
        out.hand(Graph(contents.into()))
    })
}
