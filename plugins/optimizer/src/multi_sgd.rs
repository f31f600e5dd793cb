//! Gradient descent on several weights.

use remx_optimizer_spec::{Momentum, MultiUpdate, Rates, Scaling, decayed};
use remx_sdk::prelude::*;

use crate::multi::{Groups, define};

/// Parameters that an operator has or lacks, as its type says.
trait Optional: Params + Send + Sync + 'static {
    fn momentum(&self) -> Option<f32> {
        None
    }

    fn rates(&self) -> Option<&Rates> {
        None
    }
}

impl Optional for () {}

impl Optional for Rates {
    fn rates(&self) -> Option<&Rates> {
        Some(self)
    }
}

impl Optional for Momentum {
    fn momentum(&self) -> Option<f32> {
        Some(self.momentum)
    }
}

/// Without rates as parameters, they are the last two inputs.
#[derive(Params)]
struct MultiSgd<R: Optional, M: Optional, const MIXED: bool>(MultiUpdate<R, M>);

impl<R: Optional, M: Optional, const MIXED: bool> MultiSgd<R, M, MIXED> {
    fn groups(&self) -> Groups {
        Groups {
            count: self.0.num_weights,
            states: if self.0.method.momentum().is_some() { &["mom"] } else { &[] },
            mixed: MIXED,
            shared: if self.0.rates.rates().is_some() { &[] } else { &["lrs", "wds"] },
        }
    }
}

#[operator]
impl<R: Optional, M: Optional, const MIXED: bool> Operator for MultiSgd<R, M, MIXED> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let lists = self.0.rates.rates().map(|r| [("lrs", r.lrs.len()), ("wds", r.wds.len())]);
        self.groups().signature(signature, lists.as_slice().as_flattened())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let mut shared = self.groups().end()..shapes.input_count();
        shared.try_for_each(|index| shapes.set(In(index), [self.0.num_weights]))?;
        self.groups().shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.groups().types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (groups, momentum) = (self.groups(), self.0.method.momentum());
        groups.update(forward, |index, mut inputs| {
            let call = if let Some(Rates { lrs, wds }) = self.0.rates.rates() {
                let name = if momentum.is_some() { "sgd_mom_update" } else { "sgd_update" };
                let call = op(&[if MIXED { "mp_" } else { "" }, name].concat());
                call.attr("lr", lrs[index]).attr("wd", wds[index])
            } else {
                let rank = inputs[0].shape().len();
                inputs.extend(forward.inputs()[groups.end()..].iter().map(|&rates| {
                    let slice = op("slice_axis").attr("axis", 0).attr("begin", index);
                    slice.attr("end", index + 1).call([rates]).reshape(&vec![1; rank])
                }));
                op("_preloaded_sgd_update").attr("mixed", MIXED)
            };
            let call = momentum.into_iter().fold(call, |call, kept| call.attr("momentum", kept));
            self.0.scaling.pass_to(call).call(inputs)
        })
    }
}

register!(|offers| {
    let doc = "Gradient descent on several weights. `mom` in the name adds a momentum state to \
        each, and `mp` a float32 copy. With `preloaded`, `lrs` and `wds` are the last two inputs.";
    let named = |name| define(name, doc);
    offers.operator::<MultiSgd<Rates, (), false>>(named("multi_sgd_update"));
    offers.operator::<MultiSgd<Rates, (), true>>(named("multi_mp_sgd_update"));
    offers.operator::<MultiSgd<Rates, Momentum, false>>(named("multi_sgd_mom_update"));
    offers.operator::<MultiSgd<Rates, Momentum, true>>(named("multi_mp_sgd_mom_update"));
    offers.operator::<MultiSgd<(), (), false>>(named("preloaded_multi_sgd_update"));
    offers.operator::<MultiSgd<(), (), true>>(named("preloaded_multi_mp_sgd_update"));
    offers.operator::<MultiSgd<(), Momentum, false>>(named("preloaded_multi_sgd_mom_update"));
    offers.operator::<MultiSgd<(), Momentum, true>>(named("preloaded_multi_mp_sgd_mom_update"));
});

#[derive(Params)]
struct Preloaded {
    momentum: Option<f32>,
    mixed: bool,
    #[param(flatten)]
    scaling: Scaling,
}

/// One step of gradient descent whose learning rate and decay are its last two inputs.
#[operator(name = "_preloaded_sgd_update", internal)]
impl Operator for Preloaded {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let states: &[&str] = if self.momentum.is_some() { &["mom"] } else { &[] };
        let groups = Groups { count: 1, states, mixed: self.mixed, shared: &["lr", "wd"] };
        groups.signature(signature, &[])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        let &[weight, grad, ref states @ .., lr, wd] = inputs else { unreachable!() };
        let weight = if self.mixed { states[states.len() - 1] } else { weight };
        let descent = (self.scaling.apply(grad) + weight * wd) * lr;
        let mom = self.momentum.map(|momentum| decayed(states[0], momentum, -descent));
        let weight = mom.map_or(weight - descent, |mom| weight + mom);
        [Some(weight), mom, self.mixed.then_some(weight)].into_iter().flatten().collect()
    }

    /// As in MXNet, also where no state is mutated.
    fn gradient(&self, _: &Backward) -> Result<Vec<Value>> {
        bail!("an update has no gradient")
    }
}
