//! Strongly connected components, by Tarjan's algorithm.

const UNSEEN: u32 = 0;
const DONE: u32 = u32::MAX;

/// Calls `found` with each strongly connected component of the ids below `count`, in reverse topological order. It
/// does not recurse, so any depth is safe.
pub fn for_each_component<Next: Iterator<Item = u32>>(
    count: usize,
    successors: impl Fn(u32) -> Next,
    mut found: impl FnMut(&[u32]),
) {
    // `open` is Tarjan's stack of nodes whose component is not complete, and `path` is the current search path.
    // `lowest` is the low-link: the lowest position in `open`, from 1, that a node is known to reach.
    let mut lowest = vec![UNSEEN; count];
    let mut open = Vec::new();
    let mut path = Vec::new();
    for start in 0..count as u32 {
        let mut entering = (lowest[start as usize] == UNSEEN).then_some(start);
        loop {
            if let Some(node) = entering.take() {
                open.push(node);
                lowest[node as usize] = open.len() as u32;
                path.push((node as usize, open.len(), successors(node)));
            }
            let Some((node, place, rest)) = path.last_mut() else { break };
            let (node, place) = (*node, *place);
            match rest.next() {
                Some(next) if lowest[next as usize] == UNSEEN => entering = Some(next),
                Some(next) => lowest[node] = lowest[node].min(lowest[next as usize]),
                None => {
                    path.pop();
                    if lowest[node] as usize == place {
                        found(&open[place - 1..]);
                        open.drain(place - 1..).for_each(|member| lowest[member as usize] = DONE);
                    } else if let Some(&(parent, ..)) = path.last() {
                        lowest[parent] = lowest[parent].min(lowest[node]);
                    }
                }
            }
        }
    }
}
