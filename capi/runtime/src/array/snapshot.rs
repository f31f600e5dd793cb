//! The contents that an array had at one time. They are copied only if it is written meanwhile.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};

use remx_abi::Result;

use super::{Array, Claims, DeferredError, backlog, short_copy, transfer};
use crate::base::{Boxed, Mutex};

/// The array itself, its copy, or why no copy could be made.
type Contents = Mutex<Result<Array>>;

#[derive(Clone)]
pub struct Snapshot(Arc<Contents>);

impl Boxed for Snapshot {
    const KIND: &'static str = "SnapshotHandle";
}

impl Snapshot {
    fn new(contents: Result<Array>) -> Self {
        Self(Arc::new(contents.into()))
    }

    /// One that does see later writes.
    pub(crate) fn following(array: &Array) -> Self {
        Self::new(Ok(array.clone()))
    }

    pub fn array(&self) -> Result<Array> {
        self.0.lock().clone()
    }

    /// The copy, if the contents have had to leave `original`.
    pub fn moved_from(&self, original: &Array) -> Result<Option<Array>> {
        self.array().map(|kept| (!kept.is_same(original)).then_some(kept))
    }
}

/// The snapshots of a storage and of its views.
#[derive(Default)]
pub(crate) struct Snapshots {
    /// Whether some of them may still be in the storage's own memory.
    must_move: AtomicBool,
    list: Mutex<Vec<Weak<Contents>>>,
}

impl Snapshots {
    fn latest(&self) -> Option<Snapshot> {
        self.list.lock().last()?.upgrade().map(Snapshot)
    }

    fn add(&self, snapshot: &Snapshot) {
        let mut list = self.list.lock();
        if list.len() == list.capacity() {
            list.retain(|earlier| earlier.strong_count() > 0);
            let remaining = list.len();
            list.reserve(remaining);
        }
        list.push(Arc::downgrade(&snapshot.0));
    }
}

impl Array {
    /// Exposed memory can be written unseen, so it is copied at once. A weight that is used at each
    /// step of a sequence gets the same snapshot each time.
    pub fn snapshot(&self) -> Snapshot {
        // Its contents are yet to come, and their arrival must not move the snapshot away.
        if backlog::will_write(self) {
            return Snapshot::new(self.duplicate_on(self.result_device()));
        }
        let (snapshots, is_exposed) = (&self.storage.snapshots, self.is_exposed());
        let is_current =
            |kept: Array| if is_exposed { kept.is_copy_of(self) } else { kept.is_same(self) };
        if let Some(latest) =
            snapshots.latest().filter(|latest| latest.array().is_ok_and(is_current))
        {
            return latest;
        }
        let snapshot = match is_exposed {
            true => Snapshot::new(self.duplicate_on(self.result_device())),
            false => Snapshot::following(self),
        };
        snapshots.add(&snapshot);
        if !is_exposed {
            snapshots.must_move.store(true, Release);
        }
        snapshot
    }

    fn is_copy_of(&self, original: &Self) -> bool {
        let _held = Claims::new([(self, false), (original, false)]).hold();
        let is_readable = |array: &Self| {
            !array.is_on_gpu() && !array.is_sparse() && DeferredError::of(array).is_none()
        };
        // SAFETY: both are held, and in host memory.
        let bytes =
            |array: &Self| unsafe { std::slice::from_raw_parts(array.data(), array.bytes()) };
        self.has_spec(&original.spec())
            && is_readable(self)
            && is_readable(original)
            && bytes(self) == bytes(original)
    }

    /// Call before anything may write its storage.
    #[inline]
    pub(crate) fn preserve_snapshots(&self) {
        if self.storage.snapshots.must_move.load(Acquire) {
            self.move_snapshots();
        }
    }

    /// Snapshots that overlap share one copy, so that no byte is copied twice.
    fn move_snapshots(&self) {
        let Snapshots { must_move, list } = &self.storage.snapshots;
        let mut list = list.lock();
        let in_place = |contents: Weak<Contents>| {
            let snapshot = Snapshot(contents.upgrade()?);
            let array = snapshot.array().ok()?;
            (array.storage_id() == self.storage_id()).then_some((array, snapshot))
        };
        let mut moving: Vec<_> = list.drain(..).filter_map(in_place).collect();
        moving.sort_unstable_by_key(|(array, _)| array.offset);
        let mut rest = &moving[..];
        while let Some((first, _)) = rest.first() {
            let (start, mut end) = (first.offset, first.offset);
            let joins = |(array, _): &&(Self, Snapshot)| {
                let touches = array.offset <= end;
                end = if touches { end.max(array.offset + array.bytes()) } else { end };
                touches
            };
            let group;
            (group, rest) = rest.split_at(rest.iter().take_while(joins).count());
            let size = first.dtype.size();
            let span = Self { shape: short_copy(&[(end - start) / size]), ..first.clone() };
            // SAFETY: every writer comes here first, and waits for the list.
            let copy = unsafe { if first.is_sparse() { first } else { &span }.duplicate_unheld() };
            for (array, snapshot) in group {
                let view = |copy: Self| copy.view((array.offset - start) / size, array.shape());
                *snapshot.0.lock() = copy.clone().and_then(view);
            }
        }
        must_move.store(false, Release);
    }

    /// # Safety
    /// Nothing may be writing it.
    unsafe fn duplicate_unheld(&self) -> Result<Self> {
        let copy = Self::with_storage(&self.spec(), self.storage_kind(), self.result_device())?;
        if self.is_sparse() {
            return self.copy_parts_unheld(&copy).map(|()| copy);
        }
        self.pass_state_to(&copy);
        // SAFETY: the caller's promise, and nothing else knows the copy.
        unsafe { transfer(self, &copy) };
        Ok(copy)
    }
}

#[cfg(test)]
mod tests {
    use remx_abi::{DType, Device, Spec};

    use super::*;

    fn counting() -> Array {
        let array = Array::zeros(&Spec::new(&[6], DType::U8), Device::CPU).unwrap();
        array.set_bytes(&[0, 1, 2, 3, 4, 5]).map(|()| array).unwrap()
    }

    fn contents(snapshot: &Snapshot) -> Vec<u8> {
        snapshot.array().unwrap().read(<[u8]>::to_vec).unwrap()
    }

    #[test]
    fn it_costs_no_copy_until_a_view_is_written() {
        let array = counting();
        let [late, early, apart] =
            [1, 0, 4].map(|start| array.view(start, &[2]).unwrap().snapshot());
        assert_eq!(early.array().unwrap().storage_id(), array.storage_id());
        array.view(1, &[4]).unwrap().write(|bytes| bytes.fill(9));
        assert_eq!([&early, &late, &apart].map(contents), [[0, 1], [1, 2], [4, 5]]);
        let [early, late, apart] =
            [&early, &late, &apart].map(|kept| kept.array().unwrap().storage_id());
        assert!(early == late && early != apart);
    }

    #[test]
    fn exposed_memory_is_copied_once_for_each_of_its_states() {
        let array = counting();
        let before = array.snapshot();
        let start = array.expose();
        let (first, again) = (array.snapshot(), array.snapshot());
        // SAFETY: the array is alive, and this is its first byte.
        unsafe { start.write(7) };
        assert!(Arc::ptr_eq(&first.0, &again.0));
        assert_eq!([&before, &first, &array.snapshot()].map(|kept| contents(kept)[0]), [0, 0, 7]);
    }
}
