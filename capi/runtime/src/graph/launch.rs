//! Runs a kernel now, or once the all-reduce that it depends on is complete.

use std::sync::Arc;

use remx_abi::{Result, Traits, error, role};

use super::{Op, eager, observe};
use crate::array::backlog::{self, Participant};
use crate::array::{Array, DeferredError};
use crate::engine::{Launch, execute};

#[inline]
pub(super) fn launch(op: &Arc<Op>, launch: &Launch) -> Result<()> {
    match observe::does(observe::TIMES) {
        true => observe::time_kernel(op, launch, launch_untimed),
        false => launch_untimed(op, launch),
    }
}

#[inline(always)]
fn launch_untimed(op: &Arc<Op>, launch: &Launch) -> Result<()> {
    match backlog::is_in_use() || op.config.has(Traits::ALL_REDUCES) {
        true => launch_in_turn(op, launch),
        false => execute(op, launch),
    }
}

#[cold]
fn launch_in_turn(op: &Arc<Op>, launch: &Launch) -> Result<()> {
    let operands: Vec<_> = launch.operands(op).collect();
    let participant = op.config.has(Traits::ALL_REDUCES).then(|| {
        let key = op.config.attr("key")?.into();
        let count = op.config.attr("participants")?.parse().ok().filter(|&count| count > 0)?;
        Some(Participant { key, count, share: (*launch.inputs.first()?).clone() })
    });
    let malformed = || op.config.blame(error!("it needs an input, a key and participants"));
    let participant = participant.map(|found| found.ok_or_else(malformed)).transpose()?;
    if participant.is_none() && !backlog::blocks(&operands) {
        return execute(op, launch);
    }
    let [mut inputs, outputs] =
        [launch.inputs, launch.outputs].map(|all| all.iter().copied().cloned().collect::<Vec<_>>());
    let (op, handler, unused) = (op.clone(), launch.handler, launch.unused.to_vec());
    let layer = launch.layer.cloned();
    let work = move |shares: Result<&[Array]>| {
        let outcome = shares.and_then(|shares| {
            if !shares.is_empty() {
                inputs[0] = Array::for_spec(&op.inputs[0], inputs[0].result_device())?;
                eager::run_role(role::SUM, &[], &Vec::from_iter(shares), &inputs[0])?;
            }
            let [inputs, outputs] = &[&inputs, &outputs].map(Vec::from_iter);
            execute(
                &op,
                &Launch { handler, inputs, outputs, unused: &unused, layer: layer.as_ref() },
            )
        });
        if let Err(error) = outcome {
            let failure = DeferredError::new(error);
            outputs.iter().for_each(|output| failure.pass_to(output));
        }
    };
    backlog::postpone(&operands, participant, Box::new(work));
    Ok(())
}
