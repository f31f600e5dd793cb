use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Expr, ExprLit, Lit, Meta};

/// An expression for the text of the doc comments.
pub fn text(attributes: &[Attribute]) -> TokenStream {
    after("", attributes)
}

/// As [`text`], after a heading.
pub fn after(heading: &str, attributes: &[Attribute]) -> TokenStream {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => Some(match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => {
                let line = line.value();
                let line = line.strip_prefix(' ').unwrap_or(&line);
                quote!(#line)
            }
            computed => quote!(#computed),
        }),
        _ => None,
    });
    quote!(concat!(#heading, #(#lines, "\n"),*).trim_ascii())
}
