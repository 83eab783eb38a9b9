//! Which stores may come before which reads.
//!
//! A *mark* is a number that stands for "this place has been stored to". A mark is never taken away, so inside
//! a loop every store reaches every read, and one pass over the graph's strongly connected components is enough.
//!
//! ```python
//! print(a)      # no mark is set on any path to here
//! while c:
//!     print(a)  # the mark of `a` is set on the path round the loop
//!     a = 1
//! ```

use livescope_anno::{Id, SharedSet, Table, for_each_component};

use crate::graph::{BlockId, Event, Graph, GraphId};

/// The marks that one access looks for, and those that it sets.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effect {
    pub tests: [Option<u32>; 2],
    pub sets: [Option<u32>; 2],
}

/// Calls `found` with the index of each access that tests a mark which some path to it sets.
pub(crate) fn find_reached(
    graphs: &Table<GraphId, Graph>,
    effects: &[Effect],
    mark_count: u32,
    mut found: impl FnMut(usize),
) {
    let set_marks = |event: &Event, marks: &mut SharedSet| {
        let mut set = |effect: &Effect| effect.sets.iter().flatten().for_each(|&mark| marks.insert(mark));
        match *event {
            Event::Access(access) => set(&effects[access.index()]),
            // From here on, any of the nested frame's stores may have happened.
            Event::Defer(nested) => effects[graphs[nested].accesses()].iter().for_each(set),
            _ => {}
        }
    };
    let block = |index: u32| BlockId::from_index(index as usize);
    for graph in graphs.values() {
        let has_tests =
            |event: &Event| matches!(event, Event::Access(id) if effects[id.index()].tests != [None; 2]);
        if !graph.blocks().any(|block| graph.events(block).iter().any(has_tests)) {
            continue;
        }
        let mut at_end = vec![SharedSet::new(mark_count); graph.blocks().len()];
        let predecessors = |index| graph.incoming(block(index)).map(|edge| edge.from.index() as u32);
        let mut visit = |members: &[u32], is_loop: bool| {
            let mut marks = SharedSet::new(mark_count);
            for &member in members {
                predecessors(member).for_each(|from| _ = marks.union_with(&at_end[from as usize]));
            }
            for &member in members.iter().filter(|_| is_loop) {
                graph.events(block(member)).iter().for_each(|event| set_marks(event, &mut marks));
            }
            for &member in members {
                for event in graph.events(block(member)) {
                    if let Event::Access(access) = event
                        && effects[access.index()].tests.iter().flatten().any(|&mark| marks.contains(mark))
                    {
                        found(access.index());
                    }
                    set_marks(event, &mut marks);
                }
            }
            members.iter().for_each(|&member| at_end[member as usize] = marks.clone());
        };
        let blocks = 0..graph.blocks().len() as u32;
        // If every edge leads forward, there is no loop to look for.
        if blocks.clone().all(|to| predecessors(to).all(|from| from < to)) {
            blocks.for_each(|only| visit(&[only], false));
        } else {
            for_each_component(blocks.len(), predecessors, |members| {
                visit(members, members.len() > 1 || predecessors(members[0]).any(|from| from == members[0]));
            });
        }
    }
}
