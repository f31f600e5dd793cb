//! Writes the declarations in `../include` from the functions in `../src`. With `--check` it only
//! fails if they are out of date. What stands outside a header's two marks is written by hand.

mod c_types;

use std::error::Error;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use c_types::CTypes;
use quote::ToTokens;
use syn::{Attribute, Expr, ExprLit, FnArg, Item, ItemFn, Lit, Meta, ReturnType};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BEGIN: &str = "/* Generated with cbindgen from here. See capi/libmxnet/headers. */\n";
const END: &str = "/* End of the generated part. */\n";

/// Each header, and how the names of its functions start. The first that matches has a function.
const HEADERS: [(&str, &[&str]); 6] = [
    ("remx.h", &["Remx"]),
    ("nnvm/c_api.h", &["NN"]),
    ("mxnet/c_predict_api.h", &["MXPred", "MXNDList"]),
    ("mxnet/runtime/c_runtime_api.h", &["MXNetFunc", "MXNetObject"]),
    (
        "mxnet/c_api_test.h",
        &["MXBuildSubgraph", "MXSetSubgraph", "MXRemoveSubgraph", "MXGetEnv", "MXSetEnv"],
    ),
    ("mxnet/c_api.h", &[""]),
];

/// The exported functions of one file.
struct Module {
    title: String,
    functions: Vec<ItemFn>,
}

/// The crate with its own macros expanded, as cbindgen's `expand` would get it. Leaving out the
/// dependencies spares a build of them: rustc then fails, but only after it has printed.
fn expand(library: &Path) -> Result<syn::File> {
    let output = Command::new("rustc")
        .env("RUSTC_BOOTSTRAP", "1")
        .args(["--edition=2024", "-Zunpretty=expanded"])
        .arg(library.join("src/lib.rs"))
        .output()?;
    if output.stdout.is_empty() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(syn::parse_file(&String::from_utf8(output.stdout)?)?)
}

fn doc_lines(attrs: &[Attribute]) -> impl Iterator<Item = String> {
    attrs.iter().filter(|attr| attr.path().is_ident("doc")).filter_map(|attr| match &attr.meta {
        Meta::NameValue(pair) => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
            _ => None,
        },
        _ => None,
    })
}

fn is_exported(function: &ItemFn) -> bool {
    let is_mark = |attr: &Attribute| attr.meta.to_token_stream().to_string().contains("no_mangle");
    function.attrs.iter().filter(|attr| attr.path().is_ident("unsafe")).any(is_mark)
}

/// A module without a doc has the title of the one that it is in.
fn collect(items: Vec<Item>, title: &str, modules: &mut Vec<Module>, types: &mut CTypes) {
    let mut functions = Vec::new();
    for item in items {
        match item {
            Item::Fn(function) if is_exported(&function) => functions.push(function),
            Item::Type(alias) => types.add_alias(&alias),
            Item::Mod(module) => {
                let own = doc_lines(&module.attrs).next();
                let items = module.content.map(|(_, items)| items).unwrap_or_default();
                collect(items, own.as_deref().unwrap_or(title).trim(), modules, types);
            }
            _ => {}
        }
    }
    modules.push(Module { title: title.into(), functions });
}

/// The function in Rust again, with the plain pointers that cbindgen understands.
fn plain_declaration(function: &ItemFn, types: &CTypes) -> Result<String> {
    let name = function.sig.ident.to_string();
    let argument = |argument: &FnArg| {
        let FnArg::Typed(argument) = argument else { return Err("it takes self".into()) };
        let argument_name = argument.pat.to_token_stream().to_string();
        types.argument(&name, argument_name.trim_start_matches('_'), &argument.ty)
    };
    let arguments = function.sig.inputs.iter().map(argument).collect::<Result<Vec<_>>>();
    let arguments = arguments.map_err(|error| format!("{name}: {error}"))?.join(", ");
    let result = match &function.sig.output {
        ReturnType::Default => String::new(),
        ReturnType::Type(_, result) => format!("-> {}", types.plain(result)?),
    };
    let docs: String = doc_lines(&function.attrs).map(|line| format!("///{line}\n")).collect();
    Ok(format!("{docs}#[no_mangle] pub extern \"C\" fn {name}({arguments}) {result} {{}}\n"))
}

fn run_cbindgen(declarations: &str) -> Result<String> {
    let mut source = tempfile::Builder::new().suffix(".rs").tempfile()?;
    source.write_all(declarations.as_bytes())?;
    let mut config = cbindgen::Config::default();
    config.language = cbindgen::Language::C;
    config.no_includes = true;
    config.usize_is_size_t = true;
    config.function.prefix = Some("MXNET_DLL".into());
    let mut text = Vec::new();
    let builder = cbindgen::Builder::new().with_config(config).with_src(source.path());
    builder.generate()?.write(&mut text);
    Ok(c_types::spell_defaults(&String::from_utf8(text)?))
}

fn header_of(function: &ItemFn) -> Option<&'static str> {
    let name = function.sig.ident.to_string();
    let has_it = |(_, starts): &(&str, &[&str])| starts.iter().any(|start| name.starts_with(start));
    HEADERS.into_iter().find(has_it).map(|(header, _)| header)
}

fn generated_part(header: &str, modules: &[Module], types: &CTypes) -> Result<String> {
    let mut text = String::from("\n");
    for Module { title, functions } in modules {
        let own = functions.iter().filter(|function| header_of(function) == Some(header));
        let plain: String = own.map(|own| plain_declaration(own, types)).collect::<Result<_>>()?;
        if !plain.is_empty() {
            text += &format!("/* ---- {title} ---- */\n\n{}\n\n", run_cbindgen(&plain)?.trim());
        }
    }
    Ok(text)
}

fn main() -> Result<()> {
    let only_checks = std::env::args().any(|argument| argument == "--check");
    let library = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (mut modules, mut types) = (Vec::new(), CTypes::default());
    collect(expand(&library)?.items, "", &mut modules, &mut types);
    for (header, _) in HEADERS {
        let path = library.join("include").join(header);
        let old = std::fs::read_to_string(&path)?;
        let (Some((before, _)), Some((_, after))) = (old.split_once(BEGIN), old.split_once(END))
        else {
            return Err(format!("{header} lacks a mark").into());
        };
        let new = [before, BEGIN, &generated_part(header, &modules, &types)?, END, after].concat();
        match (new == old, only_checks) {
            (true, _) => {}
            (false, true) => return Err(format!("{header} is out of date").into()),
            (false, false) => std::fs::write(path, new)?,
        }
    }
    Ok(())
}
