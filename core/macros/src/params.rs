use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Expr, ExprLit, Field, Lit, LitStr, Result};

#[derive(Default)]
struct FieldOptions {
    name: Option<String>,
    default: Option<String>,
    min: Option<Expr>,
    max: Option<Expr>,
    type_info: Option<Expr>,
    flatten: bool,
    rest: bool,
    skip: bool,
}

fn literal_text(literal: &Expr) -> String {
    match literal {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => text.value(),
        other => other.to_token_stream().to_string().replace(' ', ""),
    }
}

fn options(field: &Field) -> Result<FieldOptions> {
    let mut options = FieldOptions { flatten: field.ident.is_none(), ..FieldOptions::default() };
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("param")) {
        attribute.parse_nested_meta(|meta| {
            match meta.path.require_ident()?.to_string().as_str() {
                "name" => options.name = Some(meta.value()?.parse::<LitStr>()?.value()),
                "default" => options.default = Some(literal_text(&meta.value()?.parse()?)),
                "min" => options.min = Some(meta.value()?.parse()?),
                "max" => options.max = Some(meta.value()?.parse()?),
                "type_info" => options.type_info = Some(meta.value()?.parse()?),
                "flatten" => options.flatten = true,
                "rest" => options.rest = true,
                "skip" => options.skip = true,
                _ => return Err(meta.error("unknown key; the docs of `Params` list them")),
            }
            Ok(())
        })?;
    }
    Ok(options)
}

/// The field's parser, and the statement that describes it.
fn expand_field(field: &Field) -> Result<(TokenStream, TokenStream)> {
    let (options, ty) = (options(field)?, &field.ty);
    if options.skip {
        return Ok((quote!(Default::default()), quote!()));
    }
    if options.rest {
        return Ok((quote!(attrs.rest()), quote!()));
    }
    if options.flatten {
        let params = quote!(<#ty as ::remx_sdk::Params>);
        return Ok((quote!(#params::parse(attrs)?), quote!(#params::describe(params);)));
    }
    let name = options.name.or_else(|| Some(field.ident.as_ref()?.unraw().to_string()));
    let default = options.default.map_or(quote!(None), |text| quote!(Some(#text)));
    let parse = if options.min.is_none() && options.max.is_none() {
        quote!(attrs.parse(#name, #default)?)
    } else {
        let min = options.min.map_or(quote!(f64::NEG_INFINITY), |min| quote!(f64::from(#min)));
        let max = options.max.map_or(quote!(f64::INFINITY), |max| quote!(f64::from(#max)));
        quote!(attrs.parse_within(#name, #default, (#min, #max))?)
    };
    let (doc, info) = (crate::docs::text(&field.attrs), quote!(::remx_sdk::params::ParamInfo));
    let info = match options.type_info {
        Some(text) => quote!(#info { name: #name, type_info: #text.into(), doc: #doc }),
        None => quote!(#info::new::<#ty>(#name, #default, #doc)),
    };
    Ok((parse, quote!(params.push(#info);)))
}

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(input, "only a struct can be Params"));
    };
    let (parsers, descriptions): (Vec<_>, Vec<_>) =
        data.fields.iter().map(expand_field).collect::<Result<_>>()?;
    let (name, members) = (&input.ident, data.fields.members());
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        #[allow(unused_variables, clippy::init_numbered_fields)]
        impl #generics ::remx_sdk::Params for #name #arguments #bounds {
            fn parse(attrs: &mut ::remx_sdk::params::Attrs) -> ::remx_sdk::Result<Self> {
                Ok(Self { #(#members: #parsers),* })
            }

            fn describe(params: &mut Vec<::remx_sdk::params::ParamInfo>) {
                #(#descriptions)*
            }
        }
    })
}
