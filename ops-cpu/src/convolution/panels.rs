//! Filters in strips as wide as the registers.

use std::ops::Range;

use remx_sdk::simd::Level;

use super::Convolution;
use crate::matrix::microkernel::Strips;
use crate::scratch::Scratch;
use crate::tasks::{self, Shared};

/// Each strip is packed as `depth` rows of whole vectors, and the strips follow one another.
#[derive(Clone, Copy)]
pub struct Panels {
    strips: Strips,
    group_filters: usize,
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

/// Packs some channels of one panel.
pub type Fill<'a> = &'a (dyn Fn(&Panel, Range<usize>, &mut [f32]) + Sync);

/// Where the panels of a run come from.
#[derive(Clone, Copy)]
pub enum PanelSource<'a> {
    Packed(&'a [f32]),
    /// What packs each when it is needed, and the weights as they were given.
    Deferred(Fill<'a>, &'a [f32]),
}

impl PanelSource<'_> {
    /// Calls `body` with the panel's values, and with the given weights of the filters after it.
    pub fn with(
        self,
        panel: &Panel,
        conv: &Convolution,
        body: impl FnOnce(&[f32], Option<&[f32]>),
    ) {
        match self {
            Self::Packed(all) => body(&all[panel.place.clone()], None),
            Self::Deferred(fill, given) => {
                let mut packed = Scratch::new(panel.place.len());
                fill(panel, 0..conv.group_channels(), &mut packed);
                body(&packed, Some(&given[panel.filters.end * (given.len() / conv.filters)..]))
            }
        }
    }
}

impl Panels {
    pub fn new(level: Level, groups: usize, group_filters: usize, depth: usize) -> Self {
        let strips = Strips::new(level, group_filters);
        Self { strips, group_filters, groups, lanes: level.lanes(), depth }
    }

    pub fn count(&self) -> usize {
        self.groups * self.strips.count
    }

    /// The number of packed values.
    pub fn len(&self) -> usize {
        self.groups * self.group_filters.next_multiple_of(self.lanes) * self.depth
    }

    pub fn get(&self, index: usize) -> Panel {
        let (group, strip) = (index / self.strips.count, index % self.strips.count);
        let (own, before) = (self.strips.get(strip), group * self.group_filters);
        let width = own.len().next_multiple_of(self.lanes);
        let start =
            (group * self.group_filters.next_multiple_of(self.lanes) + own.start) * self.depth;
        let place = start..start + width * self.depth;
        Panel { group, filters: before + own.start..before + own.end, width, place }
    }

    /// Those of one panel or more.
    pub fn filters(&self, panels: Range<usize>) -> Range<usize> {
        self.get(panels.start).filters.start..self.get(panels.end - 1).filters.end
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
