//! `#[operator]` and `#[backward]` on a function of array views.

mod arguments;
mod shapes;
#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Error, Expr, ItemFn, Result};

use self::arguments::{Argument, Arguments, Passed, Role};
pub use self::arguments::{is_kernel, results};
use self::shapes::Sizes;
use crate::implementation::choose_type;
use crate::options::Options;

/// Calls the function. `place` is where the operands have each of its arrays.
fn call(function: &ItemFn, all: &Arguments, place: impl Fn(usize) -> usize) -> Result<TokenStream> {
    let passed = all.passed.iter().map(|passed| match *passed {
        Passed::Params => quote!(params),
        Passed::Call => quote!(operands.call()),
        Passed::Random => quote!(operands.random()),
        Passed::Array(index) => {
            let place = place(index);
            quote!(operands.take(#place))
        }
    });
    let (name, passed) = (&function.sig.ident, quote!(#(#passed),*));
    let deliver = quote!(::remx_sdk::private::typed::Returned::deliver);
    let Some((_, bound)) = &all.generic else {
        return Ok(quote!(#deliver(#name(#passed), operands)));
    };
    let choice = choose_type(
        bound,
        &function.sig.generics,
        |ty| quote!(#deliver(#name::<#ty>(#passed), operands)),
    )?;
    Ok(quote!({ let dtype = operands.dtype; #choice }))
}

fn refuse<T>(place: impl ToTokens, cure: &str) -> Result<T> {
    Err(Error::new_spanned(place, cure))
}

/// What the forward function's arguments must agree on.
fn check(function: &ItemFn, all: &Arguments, inputs: &[&Argument], has_shapes: bool) -> Result<()> {
    let written: Vec<_> = all.arrays.iter().filter(|it| it.role.is_output()).collect();
    if all.arrays.iter().all(|it| it.role == Role::Input) && all.returned.is_empty() {
        return refuse(
            &function.sig.ident,
            "it has no result: add an `ArrayViewMut` or return an array",
        );
    }
    if !all.returned.is_empty() {
        if let Some(other) = all.arrays.iter().find(|it| it.role != Role::Input) {
            return refuse(
                &other.name,
                "a function that returns its results takes nothing that it writes",
            );
        }
        if all.passed.contains(&Passed::Random) {
            return refuse(
                &function.sig.ident,
                "a function that returns its results cannot draw: take random numbers as an input",
            );
        }
    }
    if let Some(pair) =
        written.windows(2).find(|pair| pair[0].role == Role::Saved && pair[1].role == Role::Output)
    {
        return refuse(&pair[0].name, "put `#[saved]` values after the results");
    }
    for (index, input) in inputs.iter().enumerate().filter(|(_, it)| it.is_counted()) {
        if index + 1 < inputs.len() || inputs.iter().any(|other| other.condition.is_some()) {
            let cure = "frontends pass no gaps, so only a last input can be an `Option` or a `Vec` unaided: give each optional one `#[when(params.FLAG)]`";
            return refuse(&input.name, cure);
        }
    }
    for output in written.iter().filter(|it| it.shape.is_none() && !has_shapes) {
        let first =
            inputs.first().filter(|first| output.rank.is_none() || output.rank == first.rank);
        if first.is_none() {
            return refuse(
                &output.name,
                "its rank is not the first input's: state its `#[shape(...)]`",
            );
        }
    }
    Ok(())
}

pub fn expand(mut options: Options, mut function: ItemFn) -> Result<TokenStream> {
    let mut all = Arguments::take_from(&mut function)?;
    all.name_results(options.outputs.as_ref())?;
    let (sdk, typed) = (quote!(::remx_sdk), quote!(::remx_sdk::private::typed));
    let given = |key: &str| options.methods.iter().any(|(own, _)| own == key);
    let (inputs, written): (Vec<_>, Vec<_>) =
        all.arrays.iter().partition(|it| !it.role.is_output());
    check(&function, &all, &inputs, given("shapes"))?;
    if let (Some(backward), true) = (&options.backward, given("gradient") || options.zero_gradient)
    {
        return refuse(backward, "give only one of `backward`, `gradient` and `zero_gradient`");
    }

    let ordered: Vec<_> = inputs.iter().chain(&written).collect();
    let place = |index: usize| ordered.iter().position(|it| it.name == all.arrays[index].name);
    let run = call(&function, &all, |index| place(index).expect("each array is listed"))?;
    let mut sizes = Sizes::named_by(&inputs);
    let mut describe = |arguments: Vec<&Argument>| {
        let each = arguments.into_iter().map(|it| it.describe(&all, &mut sizes));
        each.collect::<Result<Vec<_>>>().map(|each| quote!(&[#(#each),*]))
    };
    let (input_list, output_list) = (
        describe(inputs.clone())?,
        describe(written.iter().copied().chain(&all.returned).collect())?,
    );
    let (size_count, computed, returns) =
        (sizes.count(), sizes.computed(), !all.returned.is_empty());
    let conditions = inputs.iter().enumerate().filter_map(|(index, input)| {
        input.condition.as_ref().map(|condition| quote!(#index => #condition,))
    });
    let (params_name, params_type) = match &all.params {
        Some((name, ty)) => (quote!(#name), quote!(#ty)),
        None => (quote!(_), quote!(())),
    };
    let [shapes, types, gradient, backward_gradient] =
        ["shapes", "types", "gradient", "backward_gradient"].map(given);
    let gradient = gradient || options.zero_gradient;
    let backward = options.backward.as_ref().map(|path: &Expr| {
        let function = quote!(<#path as #typed::BackwardFunction<#params_type>>);
        quote! {
            const BACKWARD: &'static [#typed::BackwardArgument] = #function::ARGUMENTS;

            fn backward(&self, operands: &#typed::Operands) -> #sdk::Result<()> {
                #function::run(&self.0, operands)
            }
        }
    });
    let methods = options.take_methods();
    let name = function.sig.ident.unraw().to_string();
    let name = options.name.as_ref().map_or(quote!(#name), |name| quote!(#name));
    let (doc, calls) = (crate::docs::text(&function.attrs), &options.definition);
    let listed = inputs.iter().map(|input| input.listing());
    let random = all.passed.contains(&Passed::Random).then(|| quote!(.random()));
    Ok(quote! {
        #[allow(clippy::too_many_arguments)]
        #function

        #[allow(unused_variables, clippy::match_single_binding)]
        const _: () = {
            #[derive(#sdk::Params)]
            struct RemxOperator(#params_type);

            impl #typed::Function for RemxOperator {
                const INPUTS: &'static [#typed::Argument] = #input_list;
                const OUTPUTS: &'static [#typed::Argument] = #output_list;
                const SIZES: usize = #size_count;
                const RETURNS: bool = #returns;
                const GIVEN: #typed::Given = #typed::Given {
                    shapes: #shapes,
                    types: #types,
                    gradient: #gradient,
                    backward_gradient: #backward_gradient,
                };

                fn is_present(&self, remx_input: usize) -> bool {
                    let #params_name = &self.0;
                    match remx_input { #(#conditions)* _ => true }
                }

                fn computed(&self, remx_dim: usize, remx_sizes: &[Option<usize>]) -> Option<usize> {
                    let #params_name = &self.0;
                    match remx_dim { #computed _ => None }
                }

                fn run(&self, operands: &#typed::Operands) -> #sdk::Result<()> {
                    let params = &self.0;
                    #run
                }

                #backward
                #methods
            }

            #sdk::register!(|offers| #typed::offer::<RemxOperator>(
                offers,
                #sdk::Definition::new(#name).doc(#doc).inputs([#(#listed),*]) #random #(#calls)*
            ));
            #typed::check::<RemxOperator>();
        };
    })
}

/// A type of the function's name carries its arguments to the operator that names it.
pub fn expand_backward(mut function: ItemFn) -> Result<TokenStream> {
    let all = Arguments::take_from(&mut function)?;
    if !all.returned.is_empty() {
        return refuse(
            &function.sig.output,
            "take each gradient as an `ArrayViewMut` called `INPUT_grad`",
        );
    }
    if all.passed.contains(&Passed::Random) {
        return refuse(
            &function.sig.ident,
            "a backward function cannot draw: keep the numbers in a `#[saved]` value",
        );
    }
    let (name, visibility, typed) =
        (&function.sig.ident, &function.vis, quote!(::remx_sdk::private::typed));
    let arguments = all.arrays.iter().map(|argument| {
        let (own, is_written) = (argument.name.unraw().to_string(), argument.role != Role::Input);
        let is_generic = all.is_generic(argument);
        let complaint = match is_written {
            true => format!("`{name}` writes `{own}`, which must be called INPUT_grad, after an input of the operator"),
            false => format!("`{name}` reads `{own}`, which must have the name of an input, a result or a saved value of the operator, or be RESULT_grad"),
        };
        quote!(#typed::BackwardArgument { name: #own, is_written: #is_written, is_generic: #is_generic, complaint: #complaint })
    });
    let run = call(&function, &all, |index| index)?;
    let (generics, params) = all
        .params
        .as_ref()
        .map_or((quote!(<RemxParams>), quote!(RemxParams)), |(_, ty)| (quote!(), quote!(#ty)));
    Ok(quote! {
        #[allow(clippy::too_many_arguments)]
        #function

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #name {}

        #[allow(unused_variables)]
        impl #generics #typed::BackwardFunction<#params> for #name {
            const ARGUMENTS: &'static [#typed::BackwardArgument] = &[#(#arguments),*];

            fn run(params: &#params, operands: &#typed::Operands) -> ::remx_sdk::Result<()> {
                #run
            }
        }
    })
}
