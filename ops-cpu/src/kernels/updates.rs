//! Gradient descent and Adam on several weights. A new learning rate costs no new graph.

use remx_optimizer_spec::{Moments, Momentum, MultiUpdate, Rates};
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, DType, Params, Port, Result, register};

use super::level;
use crate::updates::{Method, Weight, step};

register!(|offers| {
    offers.kernel::<Update<()>>("multi_sgd_update");
    offers.kernel::<Update<Momentum>>("multi_sgd_mom_update");
    offers.kernel::<Update<Moments>>("_multi_adam_update");
});

struct Update<M: Params>(MultiUpdate<Rates, M>);

impl<M: Method + Params + Send + 'static> Kernel for Update<M> {
    const IN_PLACE: bool = true;

    fn prepare(request: &Request) -> Result<Option<Self>> {
        let suits = request.inputs().iter().all(|input| input.dtype() == DType::F32);
        Ok(request.params().ok().filter(|_| suits).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let MultiUpdate { rates, method, scaling, .. } = &self.0;
        let weight = |(index, (&rate, &decay))| {
            let input = |place| call.raw(Port::In(index * (2 + M::STATES) + place)).data.cast();
            let state = |i| if i < M::STATES { input(2 + i) } else { std::ptr::null_mut() };
            Weight {
                len: call.size(Port::Out(index)),
                old: input(0),
                gradient: input(1),
                states: [0, 1].map(state),
                new: call.raw(Port::Out(index)).data.cast(),
                rate,
                decay,
            }
        };
        let weights: Vec<_> = rates.lrs.iter().zip(&rates.wds).enumerate().map(weight).collect();
        // SAFETY: the shape rule gives a weight's arrays one size, and the host lets a writable tensor
        // overlap only an input that is the same.
        unsafe { step(level()?, method, scaling, &weights) };
        Ok(())
    }
}
