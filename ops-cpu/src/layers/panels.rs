//! Filters in strips as wide as the registers.

use std::ops::Range;

use crate::scratch::Scratch;
use crate::simd::Level;
use crate::tasks::{self, Blocks, Shared};

/// Each strip is packed as `depth` rows of whole vectors, and the strips follow one another.
#[derive(Clone, Copy)]
pub struct Panels {
    strips: Blocks,
    groups: usize,
    lanes: usize,
    depth: usize,
}

pub struct Panel {
    pub group: usize,
    pub filters: Range<usize>,
    /// The length of its rows.
    pub width: usize,
    /// Where it lies among the packed weights.
    pub place: Range<usize>,
}

impl Panels {
    pub fn new(level: Level, groups: usize, group_filters: usize, depth: usize) -> Self {
        let count = group_filters.div_ceil(level.panel_width());
        let lanes = level.lanes();
        Self { strips: Blocks::about(group_filters, count, lanes), groups, lanes, depth }
    }

    pub fn count(&self) -> usize {
        self.groups * self.strips.count()
    }

    /// The number of packed values.
    pub fn len(&self) -> usize {
        self.groups * self.strips.len.next_multiple_of(self.lanes) * self.depth
    }

    pub fn get(&self, index: usize) -> Panel {
        let (group, strip) = (index / self.strips.count(), index % self.strips.count());
        let (own, before) = (self.strips.get(strip), group * self.strips.len);
        let width = own.len().next_multiple_of(self.lanes);
        let start = (group * self.strips.len.next_multiple_of(self.lanes) + own.start) * self.depth;
        let place = start..start + width * self.depth;
        Panel { group, filters: before + own.start..before + own.end, width, place }
    }

    /// Has `fill` write each panel.
    pub fn pack(&self, fill: impl Fn(&Panel, &mut [f32]) + Sync) -> Scratch {
        let mut packed = Scratch::lasting(self.len());
        let shared = Shared::new(&mut packed);
        tasks::run(tasks::threads_for(self.len()), self.count(), |index| {
            let panel = self.get(index);
            // SAFETY: panels do not overlap, and each is one task.
            fill(&panel, unsafe { shared.part(panel.place.start, panel.place.len()) });
        });
        packed
    }
}
