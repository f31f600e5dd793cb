//! The dimensions in `#[shape(...)]`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Expr, Ident, Result};

use super::arguments::Argument;
use super::refuse;

/// The dimensions that have names, and the formulas for the others.
pub struct Sizes {
    names: Vec<Ident>,
    has_leading: bool,
    computed: Vec<TokenStream>,
}

/// A name in capitals is a constant.
fn name(dim: &Expr) -> Option<&Ident> {
    let Expr::Path(path) = dim else { return None };
    path.path.get_ident().filter(|name| name.to_string().starts_with(char::is_lowercase))
}

fn is_leading(dim: &Expr) -> bool {
    matches!(dim, Expr::Range(range) if range.start.is_none() && range.end.is_none())
}

/// Whether it has the name as a variable, and not as a field.
fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    let mut follows_dot = false;
    tokens.into_iter().any(|token| {
        let is_dot = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '.');
        match (token, std::mem::replace(&mut follows_dot, is_dot)) {
            (TokenTree::Ident(own), false) => own == *name,
            (TokenTree::Group(group), _) => mentions(group.stream(), name),
            _ => false,
        }
    })
}

impl Sizes {
    pub fn named_by(inputs: &[&Argument]) -> Self {
        let dims = || inputs.iter().flat_map(|input| input.shape.iter().flatten());
        let mut names: Vec<Ident> = dims().filter_map(name).cloned().collect();
        names.sort();
        names.dedup();
        Self { names, has_leading: dims().any(is_leading), computed: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    /// The arms of a `match` on a computed dimension's number.
    pub fn computed(&self) -> TokenStream {
        self.computed.iter().enumerate().map(|(index, size)| quote!(#index => #size)).collect()
    }

    pub fn pattern(&mut self, argument: &Argument) -> Result<TokenStream> {
        let Some(shape) = &argument.shape else { return Ok(quote!(None)) };
        if let Some(rank) = argument.rank.filter(|&rank| rank != shape.len()) {
            let cure =
                format!("the view has rank {rank}, so list {rank} dimensions; `..` counts as one");
            return refuse(&argument.name, &cure);
        }
        let (dim, mut dims) = (quote!(::remx_sdk::private::typed::Dim), Vec::new());
        for (axis, size) in shape.iter().enumerate() {
            dims.push(match (name(size), size) {
                _ if is_leading(size) && axis > 0 => {
                    return refuse(size, "`..` stands for the leading axes, so put it first");
                }
                _ if is_leading(size) && !self.has_leading => {
                    return refuse(size, "no input has `..` in its `#[shape(...)]`");
                }
                _ if is_leading(size) => quote!(#dim::Leading),
                (_, Expr::Infer(_)) => quote!(#dim::Free),
                (Some(name), _) => {
                    let Ok(index) = self.names.binary_search(name) else {
                        return refuse(
                            name,
                            "no input has this dimension: name it in an input's `#[shape(...)]`",
                        );
                    };
                    quote!(#dim::Named(#index))
                }
                (None, _) => {
                    let used = self
                        .names
                        .iter()
                        .enumerate()
                        .filter(|(_, it)| mentions(size.to_token_stream(), it));
                    let locals = used.map(|(index, name)| quote!(let #name = remx_sizes[#index]?;));
                    let index = self.computed.len();
                    self.computed.push(quote!({ #(#locals)* Some(#size) }));
                    quote!(#dim::Computed(#index))
                }
            });
        }
        Ok(quote!(Some(&[#(#dims),*])))
    }
}
