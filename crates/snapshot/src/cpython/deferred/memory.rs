//! Arrays whose memory overlaps, as that of `X` and `X[:10]` does. A write to one shows in the other.

use std::ops::Range;

use livescope_digest::NodeId;
use livescope_runtime::buffer::Buffer;
use smallvec::SmallVec;

use crate::cpython::sink::Sink;

#[derive(Default)]
pub(crate) struct Memories(Vec<Memory>);

/// Where the items of a buffer lie.
struct Memory {
    node: NodeId,
    /// From its lowest byte to just after its highest.
    addresses: Range<usize>,
    item_size: usize,
    /// The length and the stride of each axis.
    axes: SmallVec<[(usize, isize); 2]>,
}

impl Memories {
    pub fn note(&mut self, node: NodeId, buffer: &Buffer<'_>) {
        if buffer.size() == 0 {
            return;
        }
        let axes: SmallVec<_> =
            buffer.shape().iter().map(|&it| it as usize).zip(buffer.strides().iter().copied()).collect();
        let item_size = if axes.is_empty() { buffer.size() } else { buffer.item_size() };
        let start = buffer.address().wrapping_sub(span(axes.iter().filter(|(_, stride)| *stride < 0)));
        let addresses = start..start.wrapping_add(span(&axes)).wrapping_add(item_size);
        self.0.push(Memory { node, addresses, item_size, axes });
    }
}

/// The distance between the first and the last item along these axes.
fn span<'a>(axes: impl IntoIterator<Item = &'a (usize, isize)>) -> usize {
    axes.into_iter()
        .fold(0, |sum, (length, stride)| sum.wrapping_add((length - 1).wrapping_mul(stride.unsigned_abs())))
}

/// Whether the buffers take separate columns of one table, as `X[:, :-1]` and `X[:, -1]` do, and so share no byte.
fn are_separate_columns(memories: &[Memory]) -> bool {
    let strides = memories.iter().flat_map(|it| &it.axes).filter(|(length, _)| *length > 1);
    let Some(row) = strides.map(|(_, stride)| stride.unsigned_abs()).max().filter(|&row| row > 0) else {
        return false;
    };
    let columns = memories.iter().map(|memory| {
        let start = (memory.addresses.start - memories[0].addresses.start) % row;
        start
            ..start
                + span(memory.axes.iter().filter(|(_, stride)| stride.unsigned_abs() % row != 0))
                + memory.item_size
    });
    let mut columns: Vec<_> = columns.collect();
    columns.sort_unstable_by_key(|bytes| bytes.start);
    columns.windows(2).all(|pair| pair[0].end <= pair[1].start)
        && columns.iter().all(|bytes| bytes.end <= row)
}

/// Gives each of several buffers that overlap an edge, which says where in their memory it lies.
pub(super) fn link_overlapping(sink: &mut Sink<'_, '_>) {
    let Memories(mut memories) = std::mem::take(&mut sink.deferred.memories);
    memories.sort_unstable_by_key(|memory| memory.addresses.start);
    let mut rest = &memories[..];
    while let Some(first) = rest.first() {
        let (mut end, mut count) = (first.addresses.end, 1);
        while let Some(next) = rest.get(count).filter(|next| next.addresses.start < end) {
            (end, count) = (end.max(next.addresses.end), count + 1);
        }
        let overlapping;
        (overlapping, rest) = rest.split_at(count);
        if count > 1 && !are_separate_columns(overlapping) {
            let holder = sink.new_holder();
            for memory in overlapping {
                let mut position = vec![memory.addresses.start - first.addresses.start];
                position.extend(memory.axes.iter().map(|&(_, stride)| stride as usize));
                sink.reopen(memory.node);
                sink.link_holder(&position, holder);
            }
        }
    }
}
