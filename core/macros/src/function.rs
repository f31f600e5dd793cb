//! `#[operator]` on a function: it becomes an implementation that calls the function.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Error, FnArg, ItemFn, Pat, Result, Type, parse_quote};

use crate::options::Options;

struct Input {
    name: String,
    is_value: bool,
    is_mutated: bool,
}

/// The type of the parameters, if the function takes any, and its inputs.
fn arguments(function: &ItemFn) -> Result<(Option<&Type>, Vec<Input>)> {
    let (mut params, mut inputs) = (None, Vec::new());
    for (position, argument) in function.sig.inputs.iter().enumerate() {
        let unexpected = || Error::new_spanned(argument, "expected `name: Expr` or `name: Value`");
        let FnArg::Typed(argument) = argument else { return Err(unexpected()) };
        let (ty, is_mutated) = match &*argument.ty {
            Type::Reference(reference) if reference.mutability.is_some() => {
                (&*reference.elem, true)
            }
            Type::Reference(reference) if position == 0 => {
                params = Some(&*reference.elem);
                continue;
            }
            ty => (ty, false),
        };
        let (Pat::Ident(name), Type::Path(ty)) = (&*argument.pat, ty) else {
            return Err(unexpected());
        };
        let kind =
            ty.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default();
        if kind.starts_with(char::is_lowercase) {
            let cure = "a number is a field of a `#[derive(Params)]` struct, taken first as `&P`";
            return Err(Error::new_spanned(ty, cure));
        }
        let is_value = kind == "Value";
        if inputs.first().is_some_and(|first: &Input| first.is_value != is_value) {
            let cure = "an `Expr` and a `Value` do not mix: make them all `Value`, and use `map` for a formula";
            return Err(Error::new_spanned(ty, cure));
        }
        inputs.push(Input { name: name.ident.unraw().to_string(), is_value, is_mutated });
    }
    Ok((params, inputs))
}

pub fn expand(mut options: Options, function: &ItemFn) -> Result<TokenStream> {
    let (params, inputs) = arguments(function)?;
    if let Some(backward) = &options.backward {
        let cure = "its gradient is derived; to replace that, give `gradient = ...`";
        return Err(Error::new_spanned(backward, cure));
    }
    let results = crate::kernel::results(&function.sig.output).len();
    if results > 1 {
        let names = (0..results).map(|index| format!("output{index}"));
        options.outputs.get_or_insert(parse_quote!([#(#names),*]));
    }
    let (ident, sdk) = (&function.sig.ident, quote!(::remx_sdk));
    let name = ident.unraw().to_string();
    let names = inputs.iter().map(|input| &input.name);
    let mutated = inputs.iter().filter(|input| input.is_mutated).map(|input| &input.name);
    options.name.get_or_insert(parse_quote!(#name));
    options.inputs.get_or_insert(parse_quote!([#(#names),*]));
    options.definition.insert(0, quote!(.mutates([#(#mutated),*])));

    let locals: Vec<_> = (0..inputs.len()).map(|index| format_ident!("input{index}")).collect();
    let pairs = || inputs.iter().zip(&locals);
    let passed = pairs()
        .map(|(input, local)| if input.is_mutated { quote!(&mut #local) } else { quote!(#local) });
    let changed = pairs().filter(|(input, _)| input.is_mutated).map(|(_, local)| local);
    let own_params = params.map(|_| quote!(&self.0,));
    let call = quote!(#sdk::private::Results::into_results(#ident(#own_params #(#passed),*)));
    let unpack = quote!(let &[#(mut #locals),*] = remx_inputs else { unreachable!("the host counts the inputs") };);
    let body = if inputs.iter().any(|input| input.is_value) {
        quote!(fn compose(&self, remx_forward: &#sdk::Forward) -> #sdk::Result<Vec<#sdk::Value>> {
            let remx_inputs = remx_forward.inputs();
            #unpack
            #call
        })
    } else {
        quote!(fn expression(&self, remx_inputs: &[#sdk::Expr]) -> Vec<#sdk::Expr> {
            #unpack
            let mut remx_results = #call.expect("an expression cannot fail");
            #(remx_results.push(#changed);)*
            remx_results
        })
    };
    let methods = options.take_methods();
    let docs = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let implementation =
        parse_quote!(#(#docs)* impl #sdk::Operator for RemxOperator { #body #methods });
    let implementation = crate::implementation::expand(&options, implementation)?;
    let params = params.map_or(quote!(()), |ty| quote!(#ty));
    Ok(quote! {
        #function

        #[allow(unused_mut, clippy::unit_arg)]
        const _: () = {
            #[derive(#sdk::Params)]
            struct RemxOperator(#params);
            #implementation
        };
    })
}
