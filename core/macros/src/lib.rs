//! The macros of `remx-sdk`. Use them through that crate.

mod choice;
mod docs;
mod function;
mod implementation;
mod options;
mod params;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, Item, parse_macro_input};

/// Derives `Params`, whose docs list the keys of `#[param(...)]`.
#[proc_macro_derive(Params, attributes(param))]
pub fn derive_params(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    params::derive(&input).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes an enumeration the type of a parameter.
#[proc_macro_derive(Choice, attributes(choice))]
pub fn derive_choice(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    choice::derive(&input).unwrap_or_else(Error::into_compile_error).into()
}

/// Defines an operator. The doc comment is what the user's `help()` shows.
///
/// **On a function** the arguments are the inputs: all `Expr` for an expression (`&mut Expr` is
/// mutated), or all `Value` for a composition. A first argument `&P` gives the `Params`. It returns
/// one result or an array of them; a composition may return a `Result`. The keys `shapes`, `types`
/// and `gradient` take a function that is like the `Operator` method without `self`, as in
/// `shapes = Shapes::all_same`.
///
/// **On `impl Operator for P`** it registers `P` if `name` is given. Without a name, register it
/// with `register!`, once for each operator of a family. `dispatch = Out(0)` names the port whose
/// type chooses the `T` of `compute<T>`; the default is `In(0)`, or `Out(0)` if `inputs` is empty.
///
/// The other keys are the methods of `Definition`: `name = "..."`, `aliases = [...]`,
/// `inputs = [...]`, `outputs = [...]`, `mutates = [...]`, `count = "..."`, `role = ...`,
/// `graphs = ...`, `internal`, `random`, `reads_data` and `same_bytes`. `zero_gradient` makes every
/// input's gradient zero.
#[proc_macro_attribute]
pub fn operator(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let options = parse_macro_input!(arguments as options::Options);
    let expanded = match parse_macro_input!(item as Item) {
        Item::Fn(function) => function::expand(options, &function),
        Item::Impl(implementation) => implementation::expand(&options, implementation),
        other => Err(Error::new_spanned(other, "expected a function or `impl Operator for ...`")),
    };
    expanded.unwrap_or_else(Error::into_compile_error).into()
}
