//! The jumps and yields that leave a compound statement.

use livescope_anno::{Annotations, NodeId, Table};
use livescope_syntax::{Kind, Tree};

/// A way to leave a block other than at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Exit {
    /// A `break` whose loop is outside the block.
    Break,
    /// A `continue` whose loop is outside the block.
    Continue,
    /// `return`
    Return,
    /// A `raise` that no bare `except:` inside the block catches.
    Raise,
    /// `yield` or `yield from`
    Yield,
}

impl Exit {
    /// The keyword.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Break => "break",
            Self::Continue => "continue",
            Self::Return => "return",
            Self::Raise => "raise",
            Self::Yield => "yield",
        }
    }

    fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// A set of exits.
#[derive(Clone, Copy)]
pub(crate) struct Exits(u8);

impl Exits {
    pub fn to_vec(self) -> Vec<Exit> {
        let all = [Exit::Break, Exit::Continue, Exit::Return, Exit::Raise, Exit::Yield];
        all.into_iter().filter(|exit| self.0 & exit.bit() != 0).collect()
    }
}

/// Whether [`Flow::block`](crate::Flow::block) has an answer for a node of this kind.
pub fn is_block(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, If | For | AsyncFor | While | Try | TryStar | With | AsyncWith | Match)
}

/// The exits of each block of a tree.
pub(crate) fn find(tree: &Tree) -> Annotations<Exits> {
    let (mut exits_of, mut found) = (Table::filled(0, tree.nodes().len()), Annotations::new());
    // Children have the higher ids.
    for node in tree.nodes().rev() {
        let kind = tree.kind(node);
        if matches!(kind, Kind::Name | Kind::Constant) {
            continue;
        }
        let handled = handled_exits(tree, node);
        if handled != 0 {
            tree.children_in(node, "body").for_each(|child| exits_of[child] &= !handled);
        }
        let own = match kind {
            Kind::Break => Exit::Break.bit(),
            Kind::Continue => Exit::Continue.bit(),
            Kind::Return => Exit::Return.bit(),
            Kind::Raise => Exit::Raise.bit(),
            Kind::Yield | Kind::YieldFrom => Exit::Yield.bit(),
            _ => 0,
        };
        exits_of[node] = tree.children(node).fold(own, |exits, child| exits | exits_of[child]);
        if is_block(kind) {
            found.set(node, Exits(exits_of[node]));
        }
    }
    found
}

/// The exits from the body of `node` that `node` itself handles, as a loop does `break`.
fn handled_exits(tree: &Tree, node: NodeId) -> u8 {
    let is_bare = |handler| tree.children_in(handler, "type").next().is_none();
    match tree.kind(node) {
        Kind::For | Kind::AsyncFor | Kind::While => Exit::Break.bit() | Exit::Continue.bit(),
        Kind::Try if tree.children_in(node, "handlers").any(is_bare) => Exit::Raise.bit(),
        Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::Lambda => u8::MAX,
        _ => 0,
    }
}
