//! `#[operator]` on `impl Operator for ...`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{
    Error, Expr, Generics, ImplItem, ImplItemFn, ItemImpl, Result, Signature, TypeParamBound,
    parse_quote,
};

use crate::options::Options;

/// The name of the trait that bounds the method's `T`, if it has one.
pub fn element_bound(signature: &Signature) -> Option<String> {
    match signature.generics.type_params().next()?.bounds.first()? {
        TypeParamBound::Trait(bound) => Some(bound.path.segments.last()?.ident.to_string()),
        _ => None,
    }
}

/// A `match` on `dtype` that makes the call with the type that stands for it.
pub fn choose_type(
    bound: &str,
    generics: &Generics,
    call: impl Fn(TokenStream) -> TokenStream,
) -> Result<TokenStream> {
    let (dtype, private) = (quote!(::remx_sdk::DType), quote!(::remx_sdk::private));
    let [f64, f32, i64, i32] = [quote!(f64), quote!(f32), quote!(i64), quote!(i32)].map(&call);
    let [b8, b16, b32, b64] = [quote!(B8), quote!(B16), quote!(B32), quote!(B64)]
        .map(|name| call(quote!(#private::#name)));
    Ok(match bound {
        "Float" => quote!(match dtype {
            #dtype::F64 => #f64,
            _ => #f32,
        }),
        "Number" => quote!(match dtype {
            #dtype::F64 => #f64,
            #dtype::I64 => #i64,
            _ if dtype.is_float() => #f32,
            _ => #i32,
        }),
        "Bits" => quote!(match dtype.size() {
            1 => #b8,
            2 => #b16,
            4 => #b32,
            _ => #b64,
        }),
        _ => return Err(Error::new_spanned(generics, "expected Float, Number or Bits")),
    })
}

/// Replaces a generic kernel by one that chooses `T`, and returns the generic one under a new name.
fn dispatch(method: &mut ImplItemFn, bound: &str, port: &TokenStream) -> Result<ImplItemFn> {
    let name = method.sig.ident.clone();
    let mut generic = method.clone();
    generic.sig.ident = format_ident!("{name}_as");
    let typed = &generic.sig.ident;
    let choice = choose_type(bound, &method.sig.generics, |ty| quote!(self.#typed::<#ty>(call)))?;
    *method = parse_quote! {
        fn #name(&self, call: &::remx_sdk::Call) -> ::remx_sdk::Result<()> {
            let dtype = call.dtype(#port);
            #choice
        }
    };
    Ok(generic)
}

pub fn expand(options: &Options, mut item: ItemImpl) -> Result<TokenStream> {
    if let Some((key, _)) = options.methods.first() {
        return Err(Error::new_spanned(key, "write this as a method"));
    }
    if let Some(backward) = &options.backward {
        return Err(Error::new_spanned(backward, "write this as the method `backward`"));
    }
    if options.zero_gradient {
        item.items.push(parse_quote! {
            fn gradient(&self, _: &::remx_sdk::Backward) -> ::remx_sdk::Result<Vec<::remx_sdk::Value>> {
                Ok(Vec::new())
            }
        });
    }
    let first_input = quote!(::remx_sdk::Port::In(0));
    let port = match (&options.dispatch, &options.inputs) {
        (Some(port), _) => quote!(#port),
        (None, Some(Expr::Array(inputs))) if inputs.elems.is_empty() => {
            quote!(::remx_sdk::Port::Out(0))
        }
        (None, _) => first_input.clone(),
    };
    let (mut names, mut generic_kernels, mut float) = (Vec::new(), Vec::new(), quote!(None));
    for member in &mut item.items {
        let ImplItem::Fn(method) = member else { continue };
        let name = method.sig.ident.to_string();
        if let Some(bound) = element_bound(&method.sig) {
            if name == "compute" && bound == "Float" {
                float = quote!(Some(#port));
            }
            let port = if name == "compute" { &port } else { &first_input };
            generic_kernels.push(dispatch(method, &bound, port)?);
        }
        names.push(name);
    }
    let has = |name: &str| names.iter().any(|known| known == name);
    let body = match (has("expression"), has("compose"), has("compute")) {
        (true, false, false) => quote!(Expression),
        (false, true, false) => quote!(Composition),
        (false, false, true) => quote!(Kernel),
        _ => {
            let message = "write exactly one of `expression`, `compose` and `compute`";
            return Err(Error::new_spanned(&item.self_ty, message));
        }
    };
    let (shapes, backward) = (has("shapes"), has("backward"));
    let gradient = has("gradient") || backward;
    let backward_gradient = has("backward_gradient") || has("lower") && !has("gradient");
    item.items.push(parse_quote! {
        fn provides(&self) -> ::remx_sdk::private::Provides {
            let body = ::remx_sdk::private::Body::#body;
            ::remx_sdk::private::Provides {
                body,
                shapes: #shapes,
                gradient: #gradient,
                backward_gradient: #backward_gradient,
                float: #float,
            }
        }
    });
    item.items.push(parse_quote!(fn has_backward() -> bool { #backward }));

    let (ty, (generics, _, bounds)) = (&item.self_ty, item.generics.split_for_impl());
    let kernels = (!generic_kernels.is_empty())
        .then(|| quote!(impl #generics #ty #bounds { #(#generic_kernels)* }));
    let registration = registration(options, &item)?;
    Ok(quote!(#item #kernels #registration))
}

fn registration(options: &Options, item: &ItemImpl) -> Result<TokenStream> {
    let Some(name) = &options.name else {
        if options.inputs.is_some() || options.outputs.is_some() || !options.definition.is_empty() {
            return Err(Error::new_spanned(&item.self_ty, "these keys need a `name`"));
        }
        return Ok(quote!());
    };
    let (ty, doc, calls) = (&item.self_ty, crate::docs::text(&item.attrs), &options.definition);
    let (inputs, outputs) = (options.inputs.iter(), options.outputs.iter());
    Ok(quote! {
        ::remx_sdk::register!(|offers| offers.operator::<#ty>(
            ::remx_sdk::Definition::new(#name).doc(#doc) #(.inputs(#inputs))* #(.outputs(#outputs))* #(#calls)*
        ));
    })
}
