//! Who has which operand, so that no memory is lent twice.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use remx_abi::{Result, TensorFlags, ensure};

use super::copies::Copies;
use super::{Call, RawTensor};
use crate::arrays::Lease;
use crate::{Element, Port, gpu};

pub(super) struct Loan {
    port: Port,
    access: Access,
    copies: Copies,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Shared,
    Exclusive,
    Raw,
    Array,
}

impl Access {
    fn is_slice(self) -> bool {
        matches!(self, Self::Shared | Self::Exclusive)
    }
}

impl<'a> Call<'a> {
    /// The memory as it is stored. Taking an output this way counts as filling it.
    #[track_caller]
    pub fn raw(&self, port: Port) -> RawTensor<'a> {
        let tensor = self.tensor(port);
        if matches!(port, Port::Out(_)) {
            self.note(port, Access::Raw, Copies::default());
        }
        RawTensor { data: tensor.data, shape: tensor.shape.as_slice(), dtype: tensor.dtype }
    }

    /// Fills a dense output or mutated input with zeros, on any device. It can still be taken.
    #[track_caller]
    pub fn clear(&self, port: Port) -> Result<()> {
        let bytes = self.size(port) * self.dtype(port).size();
        if bytes == 0 {
            return Ok(());
        }
        self.check_access(port, Access::Exclusive);
        let data = self.raw(port).data;
        // SAFETY: it is writable, has that many bytes, and no view of it exists.
        unsafe {
            match self.is_on_gpu(port) {
                true => gpu::zero(data, bytes, self.device(port))?,
                false => data.write_bytes(0, bytes),
            }
        }
        Ok(())
    }

    /// As [`Call::raw`], for dense memory of the CPU that is locked, and that no view conflicts with.
    pub(crate) fn raw_checked(&self, port: Port, writes: bool) -> Result<RawTensor<'a>> {
        let flags = self.tensor(port).flags;
        ensure!(!self.is_sparse(port), "{port:?} is sparse, so take it as an array");
        ensure!(!flags.has(TensorFlags::UNLOCKED), "a reentrant kernel must take slices or arrays");
        self.check_slice(port, if writes { Access::Exclusive } else { Access::Shared });
        Ok(self.raw(port))
    }

    /// Copies between two operands of one size and type.
    pub(crate) fn copy(&self, from: Port, to: Port) -> Result<()> {
        let bytes = self.addresses(from).len();
        ensure!(self.addresses(to).len() == bytes, "{from:?} and {to:?} have different sizes");
        let (from, to) = (self.raw_checked(from, false)?, self.raw_checked(to, true)?);
        // SAFETY: both have that many bytes, and no view conflicts with this use.
        unsafe { to.data.copy_from(from.data, bytes) };
        Ok(())
    }

    pub(crate) fn lend_as_array(&self, port: Port) -> Result<Option<Lease>> {
        let is_slice = |loan: &Loan| loan.port == port && loan.access.is_slice();
        let is_free = !self.loans.borrow().iter().any(is_slice);
        ensure!(is_free, "{port:?} was taken as a slice, so it cannot be an array too");
        self.note(port, Access::Array, Copies::default());
        let flags = self.tensor(port).flags;
        let thread = self.thread.get_or_init(|| Arc::new(std::thread::current().id()));
        let is_exclusive = flags.has(TensorFlags::WRITABLE);
        let lease = Lease { thread: Arc::downgrade(thread), is_exclusive };
        Ok(flags.has(TensorFlags::REACHABLE).then_some(lease))
    }

    #[track_caller]
    pub(super) fn lend<T: Element>(&self, port: Port, access: Access) -> *mut [T] {
        let (tensor, length) = (self.tensor(port), self.size(port));
        if length == 0 {
            return std::ptr::slice_from_raw_parts_mut(NonNull::dangling().as_ptr(), 0);
        }
        self.check_slice(port, access);
        if tensor.flags.has(TensorFlags::REACHABLE) {
            self.withdraw(port).unwrap_or_else(|error| error.unwind());
        }
        let (copies, elements) =
            Copies::new::<T>(self, port).unwrap_or_else(|error| error.unwind());
        self.note(port, access, copies);
        std::ptr::slice_from_raw_parts_mut(elements, length)
    }

    fn note(&self, port: Port, access: Access, copies: Copies) {
        self.loans.borrow_mut().push(Loan { port, access, copies });
    }

    #[track_caller]
    fn check_slice(&self, port: Port, access: Access) {
        assert!(!self.is_on_gpu(port), "{port:?} is on a GPU, so take it raw");
        self.check_access(port, access);
        let is_array = |loan: &Loan| loan.port == port && loan.access == Access::Array;
        let is_free = !self.loans.borrow().iter().any(is_array);
        assert!(is_free, "{port:?} was taken as an array, so it cannot be a slice too");
    }

    fn addresses(&self, port: Port) -> Range<usize> {
        let start = self.tensor(port).data.addr();
        start..start + self.size(port) * self.dtype(port).size()
    }

    #[track_caller]
    fn check_access(&self, port: Port, access: Access) {
        assert!(!self.is_sparse(port), "{port:?} is sparse, so take it as an array");
        let writable = self.tensor(port).flags.has(TensorFlags::WRITABLE);
        assert!(writable || access == Access::Shared, "{port:?} is not marked as mutated");
        let overlaps = |other: Port| {
            let [own, other] = [port, other].map(|port| self.addresses(port));
            own.start.max(other.start) < own.end.min(other.end)
        };
        let conflicts = |loan: &Loan| {
            loan.access.is_slice()
                && [loan.access, access].contains(&Access::Exclusive)
                && overlaps(loan.port)
        };
        assert!(!self.loans.borrow().iter().any(conflicts), "{port:?} is already in use");
    }

    /// Ends a run that succeeded.
    pub(crate) fn complete(mut self) -> Result<()> {
        let loans = std::mem::take(self.loans.get_mut());
        for index in 0..self.output_count() {
            let port = Port::Out(index);
            if self.wants(index)
                && !self.is_sparse(port)
                && !self.is_on_gpu(port)
                && !loans.iter().any(|loan| loan.port == port)
            {
                // SAFETY: the output has that many bytes, and no view is left.
                unsafe { self.tensor(port).data.write_bytes(0, self.addresses(port).len()) };
            }
        }
        let mut written = loans.iter().filter(|loan| loan.access == Access::Exclusive);
        // SAFETY: the copies were made for those ports, and `self` has ended every view.
        written.try_for_each(|loan| unsafe { loan.copies.write_back(&self, loan.port) })
    }
}
