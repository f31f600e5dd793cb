//! The macros of `remx-sdk`. Use them through that crate.

mod choice;
mod docs;
mod function;
mod implementation;
mod kernel;
mod options;
mod params;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, Item, ItemFn, parse_macro_input};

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
/// one result, or a tuple or an array of them; a composition may return a `Result`. The keys `shapes`, `types`,
/// `gradient` and `backward_gradient` take a function that is like the `Operator` method without `self`, as in
/// `shapes = Shapes::all_same`.
///
/// **On a function of views** it makes a kernel. After an optional `&P`, each argument is one of these:
///
/// | Argument | Is |
/// |---|---|
/// | `ArrayView2<T>`, `ArrayViewD<T>`, `&[T]` | An input |
/// | `Option<...>`, `Vec<...>` of one | A last input that may be left out, or repeated |
/// | `#[when(params.flag)] Option<...>` | An input that a parameter switches on |
/// | `ArrayViewMut2<T>`, `&mut [T]` | A result. It starts as zeros |
/// | `#[saved]`, `#[mutated]` on one | A result for the backward function alone; an input that it changes |
/// | `Random`, `&Call` | The call's random numbers; the call itself |
///
/// `#[shape(.., n, 2 * n, _)]` states a shape: a name is the same wherever it stands, `..` stands for
/// leading axes, which the view has as one, and a formula may use names and parameters. A result without one
/// has the first input's. In place of taking its results, the function may return arrays of any size.
///
/// A type parameter `T: Float`, `Number` or `Bits` is one stored type. `f32` also views float16 and
/// bfloat16, and an input of `i64` any type. Other elements are stored as they are.
/// `backward = f` names its [`macro@backward`] function.
///
/// **On `impl Operator for P`** it registers `P` if `name` is given. Without a name, register it
/// with `register!`, once for each operator of a family. `dispatch = Out(0)` names the port whose
/// type chooses the `T` of `compute<T>`; the default is `In(0)`, or `Out(0)` if `inputs` is empty.
///
/// The other keys are the methods of `Definition`: `name = "..."`, `aliases = [...]`,
/// `inputs = [...]`, `outputs = [...]`, `mutates = [...]`, `count = "..."`, `role = ...`,
/// `graphs = ...`, `amp = "..."`, `check_shapes = "..."`, `check_values = "..."`, `check_params = "..."`,
/// `internal`, `random`, `reads_data`, `same_bytes` and `not_derivative`. `zero_gradient` makes every
/// input's gradient zero.
#[proc_macro_attribute]
pub fn operator(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let options = parse_macro_input!(arguments as options::Options);
    let expanded = match parse_macro_input!(item as Item) {
        Item::Fn(function) => expand_function(options, function),
        Item::Impl(implementation) => implementation::expand(&options, implementation),
        other => Err(Error::new_spanned(other, "expected a function or `impl Operator for ...`")),
    };
    expanded.unwrap_or_else(Error::into_compile_error).into()
}

fn expand_function(
    options: options::Options,
    function: ItemFn,
) -> syn::Result<proc_macro2::TokenStream> {
    match kernel::is_kernel(&function) {
        true => kernel::expand(options, function),
        false => function::expand(options, &function),
    }
}

/// Marks the function that computes a kernel's gradients. Its arguments are views, and their names say what
/// they are: an input, a result or a saved value of the operator, `RESULT_grad` to read, or `INPUT_grad`
/// to write, which starts as zeros. Only what it names is kept from the forward pass.
#[proc_macro_attribute]
pub fn backward(_: TokenStream, item: TokenStream) -> TokenStream {
    let function = parse_macro_input!(item as ItemFn);
    kernel::expand_backward(function).unwrap_or_else(Error::into_compile_error).into()
}
