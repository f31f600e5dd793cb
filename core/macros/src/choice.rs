use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, LitStr, Result, Variant};

fn spelling(variant: &Variant) -> Result<String> {
    match variant.attrs.iter().find(|attribute| attribute.path().is_ident("choice")) {
        Some(attribute) => Ok(attribute.parse_args::<LitStr>()?.value()),
        None => Ok(variant.ident.to_string().to_snake_case()),
    }
}

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Enum(data) = &input.data else {
        return Err(Error::new_spanned(input, "only an enumeration can be a Choice"));
    };
    let name = &input.ident;
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let spellings = data.variants.iter().map(spelling).collect::<Result<Vec<_>>>()?;
    Ok(quote! {
        impl ::remx_sdk::params::ToAttr for #name {
            fn to_attr(&self) -> String {
                match self { #(Self::#variants => #spellings,)* }.into()
            }
        }

        impl ::remx_sdk::params::ParamValue for #name {
            fn parse(text: &str) -> Option<Self> {
                match text.trim() {
                    #(#spellings => Some(Self::#variants),)*
                    _ => None,
                }
            }

            fn type_name() -> String {
                ::remx_sdk::params::choices_type_name(&[#(#spellings),*])
            }
        }
    })
}
