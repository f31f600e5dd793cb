//! Transposing matrices of any size.

use remx_sdk::simd::{Level, vectorized};

use super::Matrix;
use crate::scratch::Scratch;
use crate::store::Store;
use crate::tasks::{self, Blocks, Shared, cells, unravel};

/// A tile has so many rows of the source, if there are enough, and so many values.
const TILE_ROWS: usize = 32;
const TILE_VALUES: usize = 4096;

/// Transposes each of the matrices that lie one after another in `from`.
pub fn transpose(level: Level, from: &[f32], [rows, columns]: [usize; 2], to: &mut [f32]) {
    assert!(
        !from.is_empty() && from.len() == to.len() && from.len().is_multiple_of(rows * columns)
    );
    if rows == 3 {
        return interleave_three(level, from, columns, to);
    }
    let down = Blocks::of(rows, rows.min(TILE_ROWS.max(TILE_VALUES / columns / 16 * 16)));
    let across = Blocks::of(columns, (TILE_VALUES / down.size).max(16) / 16 * 16);
    let extents = [from.len() / (rows * columns), down.count(), across.count()];
    let threads = tasks::threads_for(from.len());
    let blocks = Blocks::about(extents.iter().product(), 8 * threads, 1);
    let to = Shared::new(to);
    tasks::run(threads, blocks.count(), |task| {
        let store = Store::for_output(from.len());
        // Rows that are a power of two apart evict each other, so those pass through a buffer.
        let is_staged = store.streams() || down.count() > 1 && rows.is_multiple_of(256);
        let mut staged = Scratch::new(if is_staged { down.size * across.size } else { 0 });
        for [matrix, i, j] in blocks.get(task).map(|tile| unravel(tile, extents)) {
            let (start, i, j) = (matrix * rows * columns, down.get(i), across.get(j));
            let source = Matrix::row_major(&from[start..], [rows, columns], columns);
            let tile = source.block(i.clone(), j.clone()).transposed();
            let corner = start + j.start * rows + i.start;
            if !is_staged {
                // SAFETY: each tile belongs to one task.
                tile.copy_to(level, unsafe { &to.cells()[corner..] }, rows);
                continue;
            }
            tile.copy_to(level, cells(&mut staged), i.len());
            vectorized!(level, s => for (row, values) in staged.chunks(i.len()).take(j.len()).enumerate() {
                // SAFETY: as above.
                let out = unsafe { to.part(corner + row * rows, i.len()) };
                store.fill(s, out, #[inline(always)] |at| s.load(&values[at..]));
            });
        }
    });
}

/// The planes of colour images, which are too few for the squares.
fn interleave_three(level: Level, from: &[f32], plane: usize, to: &mut [f32]) {
    let blocks = Blocks::up_to(plane, TILE_VALUES);
    let (extents, to) = ([from.len() / (3 * plane), blocks.count()], Shared::new(to));
    tasks::run(tasks::threads_for(from.len()), extents.iter().product(), |task| {
        let [image, block] = unravel(task, extents);
        let block = blocks.get(block);
        let [red, green, blue] = [0, 1, 2].map(|i| &from[(3 * image + i) * plane..][block.clone()]);
        // SAFETY: each block of each image is one task.
        let out = unsafe { to.part(3 * (image * plane + block.start), 3 * block.len()) };
        let colours = red.iter().zip(green).zip(blue);
        vectorized!(level, _s => for (pixel, ((r, g), b)) in out.as_chunks_mut().0.iter_mut().zip(colours) {
            *pixel = [*r, *g, *b];
        });
    });
}
