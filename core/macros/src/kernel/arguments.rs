//! What a kernel's arguments and results are, as far as their syntax shows.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{
    Attribute, Expr, ExprLit, FnArg, GenericArgument, Ident, ItemFn, Lit, Pat, PatType,
    PathArguments, Result, ReturnType, Token, Type,
};

use super::refuse;
use super::shapes::Sizes;
use crate::implementation::element_bound;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Mutated,
    Output,
    Saved,
}

impl Role {
    pub fn is_output(self) -> bool {
        matches!(self, Self::Output | Self::Saved)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Count {
    One,
    Optional,
    Variadic,
}

pub struct Argument {
    pub name: Ident,
    pub role: Role,
    count: Count,
    element: Ident,
    pub rank: Option<usize>,
    pub shape: Option<Punctuated<Expr, Token![,]>>,
    /// Of `#[when(...)]`.
    pub condition: Option<Expr>,
    docs: Vec<Attribute>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Passed {
    Params,
    Call,
    Random,
    Array(usize),
}

#[derive(Default)]
pub struct Arguments {
    pub params: Option<(Ident, Type)>,
    /// The type parameter and its bound.
    pub generic: Option<(Ident, String)>,
    pub arrays: Vec<Argument>,
    pub returned: Vec<Argument>,
    pub passed: Vec<Passed>,
}

/// The last name of a type's path, and its first type argument.
pub fn head(ty: &Type) -> Option<(&Ident, Option<&Type>)> {
    let last = match ty {
        Type::Path(path) => path.path.segments.last()?,
        Type::Group(group) => return head(&group.elem),
        _ => return None,
    };
    let PathArguments::AngleBracketed(list) = &last.arguments else {
        return Some((&last.ident, None));
    };
    let first = list
        .args
        .iter()
        .find_map(|it| if let GenericArgument::Type(ty) = it { Some(ty) } else { None });
    Some((&last.ident, first))
}

/// The element and the rank of `PREFIX2<T>`, or of `PREFIXD<T>`.
fn ranked(ty: &Type, prefix: &str) -> Option<(Ident, Option<usize>)> {
    let (name, element) = head(ty)?;
    let rank = match name.to_string().strip_prefix(prefix)? {
        "D" => None,
        digit => Some(digit.parse().ok()?),
    };
    Some((head(element?)?.0.clone(), rank))
}

/// Its element, its rank, and whether it is written.
fn view(ty: &Type) -> Option<((Ident, Option<usize>), bool)> {
    if let Type::Reference(reference) = ty
        && let Type::Slice(slice) = &*reference.elem
    {
        return Some(((head(&slice.elem)?.0.clone(), None), reference.mutability.is_some()));
    }
    ranked(ty, "ArrayViewMut")
        .map(|it| (it, true))
        .or_else(|| Some((ranked(ty, "ArrayView")?, false)))
}

fn unwrap(ty: &Type) -> (Count, &Type) {
    match head(ty) {
        Some((name, Some(inner))) if name == "Option" => (Count::Optional, inner),
        Some((name, Some(inner))) if name == "Vec" => (Count::Variadic, inner),
        _ => (Count::One, ty),
    }
}

/// Whether it takes any view, or anything that is surely meant as one.
pub fn is_kernel(function: &ItemFn) -> bool {
    let is_array = |ty: &Type| {
        let ty = if let Type::Reference(reference) = ty { &reference.elem } else { ty };
        head(ty).is_some_and(|(name, _)| name.to_string().starts_with("Array"))
            || matches!(ty, Type::Slice(slice) if head(&slice.elem).is_some_and(|(it, _)| it != "Expr" && it != "Value"))
    };
    let mut arguments = function.sig.inputs.iter();
    arguments.any(|it| matches!(it, FnArg::Typed(argument) if is_array(unwrap(&argument.ty).1)))
}

impl Argument {
    fn new(name: Ident, role: Role, (element, rank): (Ident, Option<usize>)) -> Self {
        let (count, docs) = (Count::One, Vec::new());
        Self { name, role, count, element, rank, shape: None, condition: None, docs }
    }

    /// It takes the attributes that only this macro knows.
    fn take_from(name: Ident, argument: &mut PatType) -> Result<Self> {
        let (count, ty) = unwrap(&argument.ty);
        let Some((elements, is_written)) = view(ty) else {
            let cure = "expected a view such as `ArrayView2<f32>`, `ArrayViewMut2<f32>` or `&[f32]`, or an `Option` or a `Vec` of one; a number is a field of a `#[derive(Params)]` struct, taken first as `&P`";
            return refuse(ty, cure);
        };
        let role = if is_written { Role::Output } else { Role::Input };
        let mut made = Self { count, ..Self::new(name, role, elements) };
        for attribute in std::mem::take(&mut argument.attrs) {
            match attribute.path().get_ident().map(Ident::to_string).as_deref() {
                Some("doc") => made.docs.push(attribute),
                Some("shape") => {
                    made.shape = Some(attribute.parse_args_with(Punctuated::parse_terminated)?)
                }
                Some("when") if count == Count::Optional => {
                    made.condition = Some(attribute.parse_args()?)
                }
                Some("when") => {
                    return refuse(attribute, "an input that may be absent is an `Option`");
                }
                Some("saved") if is_written => made.role = Role::Saved,
                Some("mutated") if is_written => made.role = Role::Mutated,
                Some("saved" | "mutated") => {
                    return refuse(attribute, "the kernel writes it, so make it an `ArrayViewMut`");
                }
                _ => argument.attrs.push(attribute),
            }
        }
        Ok(made)
    }

    /// Whether the number of a call's inputs decides how many arrays it has.
    pub fn is_counted(&self) -> bool {
        self.count != Count::One && self.condition.is_none()
    }

    /// As `Definition::inputs` takes it.
    pub fn listing(&self) -> TokenStream {
        let list = if self.count == Count::Variadic { "[]" } else { "" };
        let name = format!("{}{list}", self.name.unraw());
        if self.docs.is_empty() {
            quote!(#name)
        } else {
            crate::docs::after(&format!("{name}: "), &self.docs)
        }
    }

    pub fn describe(&self, all: &Arguments, sizes: &mut Sizes) -> Result<TokenStream> {
        let typed = quote!(::remx_sdk::private::typed);
        let kind = match (self.role, self.count) {
            (Role::Input, Count::Optional) if self.is_counted() => quote!(Optional),
            (Role::Input, Count::Variadic) => quote!(Variadic),
            (Role::Input, _) | (Role::Output, Count::One) => quote!(Plain),
            (Role::Mutated, count) if !self.is_counted() && count != Count::Variadic => {
                quote!(Mutated)
            }
            (Role::Saved, Count::One) => quote!(Saved),
            _ => {
                return refuse(
                    &self.name,
                    "what a kernel writes is one array; for more, write `impl Operator`",
                );
            }
        };
        let stored = match (&all.generic, self.element.to_string().as_str()) {
            (Some((_, bound)), _) if all.is_generic(self) && bound == "Float" => quote!(AnyFloat),
            _ if all.is_generic(self) => quote!(Any),
            (_, "f32") => quote!(Single),
            (_, "i64") if self.role == Role::Input => quote!(Index),
            (_, name @ ("f64" | "f16" | "bf16" | "i8" | "u8" | "i32" | "i64" | "bool")) => {
                let dtype = format_ident!("{}", name.to_uppercase());
                quote!(Exactly(::remx_sdk::DType::#dtype))
            }
            _ => {
                return refuse(
                    &self.element,
                    "an element is f32, f64, f16, bf16, i8, u8, i32, i64 or bool, or the function's `T: Float`; indices are i64",
                );
            }
        };
        let rank = self.rank.map_or(quote!(None), |rank| quote!(Some(#rank)));
        let (name, shape) = (self.name.unraw().to_string(), sizes.pattern(self)?);
        Ok(quote!(#typed::Argument {
            name: #name,
            kind: #typed::Kind::#kind,
            stored: #typed::Stored::#stored,
            rank: #rank,
            shape: #shape,
        }))
    }
}

impl Arguments {
    pub fn take_from(function: &mut ItemFn) -> Result<Self> {
        let mut all = Self::default();
        let mut generics = function.sig.generics.type_params();
        if let Some(first) = generics.next() {
            let (Some(bound), None) = (element_bound(&function.sig), generics.next()) else {
                return refuse(
                    &function.sig.generics,
                    "write one type parameter, as `<T: Float>`, `<T: Number>` or `<T: Bits>`",
                );
            };
            all.generic = Some((first.ident.clone(), bound));
        }
        drop(generics);
        for (position, argument) in function.sig.inputs.iter_mut().enumerate() {
            let FnArg::Typed(argument) = argument else {
                return refuse(argument, "a kernel is a free function");
            };
            let Pat::Ident(name) = &*argument.pat else {
                return refuse(&argument.pat, "give it a name: users see it");
            };
            let (name, is) =
                (name.ident.clone(), |ty: &Type, own: &str| head(ty).is_some_and(|it| it.0 == own));
            let is_array =
                |ty: &Type| head(ty).is_none_or(|it| it.0.to_string().starts_with("Array"));
            all.passed.push(match &*argument.ty {
                Type::Reference(it) if is(&it.elem, "Call") => Passed::Call,
                Type::Reference(it) if position == 0 && !is_array(&it.elem) => {
                    all.params = Some((name, (*it.elem).clone()));
                    // They may be needed only by the attributes.
                    argument.attrs.push(syn::parse_quote!(#[allow(unused_variables)]));
                    Passed::Params
                }
                ty if is(ty, "Random") => Passed::Random,
                _ => {
                    all.arrays.push(Argument::take_from(name, argument)?);
                    Passed::Array(all.arrays.len() - 1)
                }
            });
        }
        for (index, ty) in results(&function.sig.output).into_iter().enumerate() {
            let list = || match head(ty)? {
                (name, Some(element)) if name == "Vec" => Some((head(element)?.0.clone(), Some(1))),
                _ => None,
            };
            let Some(elements) = ranked(ty, "Array").or_else(list) else {
                return refuse(
                    ty,
                    "a result is an array such as `Array1<i64>`, or a `Vec`; a number is an `Array0`",
                );
            };
            all.returned.push(Argument::new(
                format_ident!("output{index}"),
                Role::Output,
                elements,
            ));
        }
        if let [only] = &mut all.returned[..] {
            only.name = format_ident!("output");
        }
        Ok(all)
    }

    /// Gives the returned arrays the names of `outputs = [...]`.
    pub fn name_results(&mut self, outputs: Option<&Expr>) -> Result<()> {
        let Some(outputs) = outputs else { return Ok(()) };
        let name = |it: &Expr| match it {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => text.parse::<Ident>().ok(),
            _ => None,
        };
        let names = if let Expr::Array(list) = outputs {
            list.elems.iter().map(name).collect()
        } else {
            None
        };
        let Some(names) = names.filter(|names: &Vec<Ident>| names.len() == self.returned.len())
        else {
            return refuse(
                outputs,
                "list one name for each array that the function returns; arguments name themselves",
            );
        };
        self.returned.iter_mut().zip(names).for_each(|(result, name)| result.name = name);
        Ok(())
    }

    pub fn is_generic(&self, argument: &Argument) -> bool {
        self.generic.as_ref().is_some_and(|(name, _)| *name == argument.element)
    }
}

/// The parts of what a function returns, inside any `Result`.
pub fn results(output: &ReturnType) -> Vec<&Type> {
    let ReturnType::Type(_, ty) = output else { return Vec::new() };
    let inner = head(ty).filter(|(name, _)| *name == "Result").and_then(|(_, inner)| inner);
    match inner.unwrap_or(ty) {
        Type::Tuple(tuple) => tuple.elems.iter().collect(),
        ty => vec![ty],
    }
}
