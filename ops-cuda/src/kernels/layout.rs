//! Operators that only move elements.

use remx_sdk::Spec;
use remx_sdk::expr::Formula;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;
use remx_tensor_spec::parts::{AtIndices, Concat, Equal, Stack};
use remx_tensor_spec::{AssignScalar, Strided};

use super::{GpuKernel, Run, around, offer};
use crate::device::Buffer;
use crate::routines::copy::Transfer;
use crate::routines::elementwise::Elementwise;

const SAME_BYTES: [&str; 7] = [
    "_reinterpret",
    "Reshape",
    "Flatten",
    "expand_dims",
    "squeeze",
    "reshape_like",
    "_ctc_derivative",
];

register!(|offers| {
    offer::<Select>(offers, "_strided");
    offer::<Spread>(offers, "_spread");
    offer::<Parts<JOIN>>(offers, "Concat");
    offer::<Parts<STACK>>(offers, "stack");
    offer::<Parts<SPLIT>>(offers, "SliceChannel");
    offer::<Parts<SPLIT_AT>>(offers, "_split_v2");
    offer::<Assign>(offers, "_slice_assign");
    offer::<Assign>(offers, "_slice_assign_scalar");
    for name in SAME_BYTES {
        offer::<SameBytes>(offers, name);
    }
});

/// A graph skips these, but an eager call copies.
struct SameBytes(usize);

impl GpuKernel for SameBytes {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Some(Self(request.outputs()[0].bytes())))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        // SAFETY: the shape rule has checked that both have that many bytes.
        unsafe { run.gpu.copy(run.input(0), run.output(0), self.0) }
    }
}

struct Select(Transfer);

impl GpuKernel for Select {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Transfer::gather(&request.params()?, request.outputs()[0].dtype()).map(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        // SAFETY: only our own operators call it, with a selection that they have checked.
        unsafe { self.0.run(run.gpu, run.input(0), run.output(0)) }
    }
}

struct Spread(Transfer);

impl GpuKernel for Spread {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Transfer::scatter(&request.params()?, request.outputs()[0].dtype()).map(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        if run.call.size(In(0)) < run.call.size(Out(0)) {
            run.call.clear(Out(0))?;
        }
        // SAFETY: as for `Select`.
        unsafe { self.0.run(run.gpu, run.input(0), run.output(0)) }
    }
}

const JOIN: u8 = 0;
const STACK: u8 = 1;
const SPLIT: u8 = 2;
const SPLIT_AT: u8 = 3;

/// Between a whole and the parts that follow each other along one of its axes.
struct Parts<const KIND: u8>(Vec<Transfer>);

impl<const KIND: u8> GpuKernel for Parts<KIND> {
    const TAKES_EMPTY: bool = true;

    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (inputs, outputs) = (request.inputs(), request.outputs());
        let (whole, parts, axis) = match KIND {
            JOIN => (&outputs[0], inputs, request.params::<Concat>()?.dim),
            STACK => (&outputs[0], inputs, request.params::<Stack>()?.axis),
            SPLIT => (&inputs[0], outputs, request.params::<Equal>()?.along.axis),
            _ => (&inputs[0], outputs, request.params::<AtIndices>()?.along.axis),
        };
        let ([outer, length, inner], mut start) = (around(whole.shape(), Some(axis))?, 0);
        let transfer = |part: &Spec| {
            let width = part.size().checked_div(outer).unwrap_or(0);
            let view = Strided::whole(&[outer, length * inner]).narrowed(1, start, width);
            start += width;
            if matches!(KIND, SPLIT | SPLIT_AT) {
                Transfer::gather(&view, whole.dtype())
            } else {
                Transfer::scatter(&view, whole.dtype())
            }
        };
        Ok(parts.iter().map(transfer).collect::<Option<_>>().map(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        self.0.iter().enumerate().try_for_each(|(part, transfer)| {
            let (from, to) = if matches!(KIND, SPLIT | SPLIT_AT) {
                (run.input(0), run.wanted(part))
            } else {
                (run.input(part), run.output(0))
            };
            // SAFETY: the shape rule has checked that the parts make up the whole.
            if to.is_null() { Ok(()) } else { unsafe { transfer.run(run.gpu, from, to) } }
        })
    }
}

struct Assign {
    transfer: Transfer,
    /// Writes the scalar, if there is no array of values.
    scalar: Option<Elementwise>,
    bytes: usize,
}

impl GpuKernel for Assign {
    const IN_PLACE: bool = true;

    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (AssignScalar { scalar, slice }, out) = (request.params()?, &request.outputs()[0]);
        let part = slice.part(out.shape());
        let (mut from, mut filler) = (Strided::whole(&part.dims), None);
        if request.inputs().len() == 1 {
            from.strides.fill(0);
            filler = Elementwise::new(
                Formula::trace(&[], |_| vec![scalar.into()]),
                &[],
                &[&Spec::new(&[1], out.dtype())],
            );
        }
        Ok(Transfer::new(&from, &part, out.dtype()).map(|transfer| Self {
            transfer,
            scalar: filler,
            bytes: out.bytes(),
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let (gpu, base, mut values, out) = (run.gpu, run.input(0), run.input(1), run.output(0));
        // The values can be the output itself, as in `a[::-1] = a`.
        let apart = (values.is_null() || values == out)
            .then(|| Buffer::new(gpu, if values.is_null() { 8 } else { self.bytes }));
        // SAFETY: the shape rule has checked the slice, and the buffer has room for what it gets.
        unsafe {
            let apart = apart.transpose()?;
            if let Some(apart) = &apart {
                match &self.scalar {
                    Some(scalar) => scalar.run(gpu, &[], &[apart.data()])?,
                    None => gpu.copy(values, apart.data(), self.bytes)?,
                }
                values = apart.data();
            }
            if base != out {
                gpu.copy(base, out, self.bytes)?;
            }
            self.transfer.run(gpu, values, out)
        }
    }
}
