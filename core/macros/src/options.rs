//! The arguments of `#[operator(...)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Ident, Meta, Result, Token};

#[derive(Default)]
pub struct Options {
    pub name: Option<Expr>,
    pub inputs: Option<Expr>,
    pub outputs: Option<Expr>,
    pub backward: Option<Expr>,
    pub dispatch: Option<Expr>,
    pub zero_gradient: bool,
    /// `shapes`, `types` and `gradient`, for an operator that is a function.
    pub methods: Vec<(Ident, Expr)>,
    /// Calls of `Definition`'s methods.
    pub definition: Vec<TokenStream>,
}

impl Options {
    /// The functions that were given as keys, as methods.
    pub fn take_methods(&mut self) -> TokenStream {
        let sdk = quote!(::remx_sdk);
        let method = |(key, function): (Ident, Expr)| {
            let (argument, result) = match key.to_string().as_str() {
                "shapes" => (quote!(&mut #sdk::Shapes), quote!(())),
                "types" => (quote!(&mut #sdk::Types), quote!(())),
                _ => (quote!(&#sdk::Backward), quote!(Vec<#sdk::Value>)),
            };
            quote!(fn #key(&self, argument: #argument) -> #sdk::Result<#result> {
                fn apply<A, R>(function: impl FnOnce(A) -> R, argument: A) -> R {
                    function(argument)
                }
                apply::<#argument, _>(#function, argument)
            })
        };
        std::mem::take(&mut self.methods).into_iter().map(method).collect()
    }
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut options = Self::default();
        for meta in Punctuated::<Meta, Token![,]>::parse_terminated(input)? {
            let key = meta.path().require_ident()?.clone();
            let value = meta.require_name_value().map(|pair| pair.value.clone());
            match key.to_string().as_str() {
                "name" => options.name = Some(value?),
                "inputs" => options.inputs = Some(value?),
                "outputs" => options.outputs = Some(value?),
                "backward" => options.backward = Some(value?),
                "backward_gradient" => options.methods.push((key, value?)),
                "dispatch" => options.dispatch = Some(value?),
                "zero_gradient" => options.zero_gradient = true,
                "shapes" | "types" | "gradient" => options.methods.push((key, value?)),
                "internal" | "random" | "reads_data" | "same_bytes" | "not_derivative" => {
                    options.definition.push(quote!(.#key()))
                }
                "aliases" | "mutates" | "count" | "graphs" | "role" | "amp" | "check_shapes"
                | "check_values" | "check_params" => {
                    let value = value?;
                    options.definition.push(quote!(.#key(#value)));
                }
                _ => {
                    return Err(Error::new_spanned(
                        key,
                        "unknown key; the docs of `operator` list them",
                    ));
                }
            }
        }
        Ok(options)
    }
}
