//! A digest for every node at once, whatever the order in which the nodes were found.

use super::{Graph, Node};
use crate::digest::Encoder;
use crate::{Digest, large};

/// How far around itself a node on a cycle looks. A fixed number keeps the cost linear.
const ROUNDS: usize = 4;

impl Graph {
    /// For each node, a digest of all that it reaches through the nodes that `enters` accepts.
    ///
    /// Every label reached counts. Sharing does not, and two cycles of the same nodes may be confused,
    /// so these digests explain and sort but are never a cache key.
    /// `check` is called often, and its error ends the work.
    pub fn shapes<E>(
        &self,
        enters: impl Fn(&Node) -> bool,
        check: impl Fn() -> Result<(), E>,
    ) -> Result<Vec<Digest>, E> {
        let enters = &enters;
        let successors = |id| self.edges(id).iter().copied().filter(move |&next| enters(self.node(next)));
        let mut shapes = vec![Digest::default(); self.nodes.len()];
        let (mut encoder, mut parts, mut round) = (Encoder::default(), Vec::new(), Vec::new());
        self.try_for_each_component(enters, |members| {
            for _ in 0..members.len().min(ROUNDS) {
                round.clear();
                for &member in members {
                    check()?;
                    parts.extend(successors(member).map(|next| shapes[next as usize]));
                    if self.node(member).is_unordered {
                        large::sort_by_key(&mut parts, |&part| part, &check)?;
                    }
                    encoder.digest(self.node(member).label);
                    for part in parts.drain(..) {
                        check()?;
                        encoder.digest(part);
                    }
                    round.push(encoder.finish());
                }
                members.iter().zip(&round).for_each(|(&member, &shape)| shapes[member as usize] = shape);
            }
            if members.len() > 1 {
                large::sort_by_key(&mut round, |&shape| shape, &check)?;
                round.iter().for_each(|&shape| encoder.digest(shape));
                let whole = encoder.finish();
                for &member in members {
                    check()?;
                    encoder.digest(shapes[member as usize]);
                    encoder.digest(whole);
                    shapes[member as usize] = encoder.finish();
                }
            }
            Ok(())
        })?;
        Ok(shapes)
    }
}
