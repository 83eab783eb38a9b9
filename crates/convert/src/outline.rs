//! Facts about the shape of a tree: parents, jumps, segments, and which values are only tested for truth.

use std::iter::successors;

use livescope_anno::{NodeId, Table};
use livescope_syntax::{Kind, Tree};

/// A kind of jump. Each leaves at least as much code as the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Jump {
    Return,
    Break,
    Continue,
}

impl Jump {
    pub const ALL: [Self; 3] = [Self::Return, Self::Break, Self::Continue];

    pub fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Return => Some(Self::Return),
            Kind::Break => Some(Self::Break),
            Kind::Continue => Some(Self::Continue),
            _ => None,
        }
    }
}

/// The ways in which control leaves a node other than at its end: jumps, `yield` and `await`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Exits(u8);

impl Exits {
    const JUMPS: u8 = 0b111;
    const YIELD: u8 = 1 << 3;
    const AWAIT: u8 = 1 << 4;

    pub fn has(self, jump: Jump) -> bool {
        self.0 & 1 << jump as u8 != 0
    }

    pub fn has_jump(self) -> bool {
        self.0 & Self::JUMPS != 0
    }

    pub fn has_yield(self) -> bool {
        self.0 & Self::YIELD != 0
    }

    pub fn suspends(self) -> bool {
        self.0 & (Self::YIELD | Self::AWAIT) != 0
    }
}

#[derive(Clone, Copy)]
struct Facts {
    parent: NodeId,
    /// A subtree's nodes have consecutive ids. This is the highest.
    last: NodeId,
    /// The following statement of the same block.
    next: Option<NodeId>,
    exits: Exits,
    /// Whether only the truth of the value is used, when it is false and when it is true.
    is_only_tested: [bool; 2],
}

pub(crate) struct Outline(Table<NodeId, Facts>);

impl Outline {
    pub fn of(tree: &Tree) -> Self {
        let empty = |node| Facts {
            parent: node,
            last: node,
            next: None,
            exits: Exits(0),
            is_only_tested: [false; 2],
        };
        let mut outline = Self(tree.nodes().map(empty).collect());
        let has_children = |&node: &NodeId| !matches!(tree.kind(node), Kind::Name | Kind::Constant);
        tree.nodes().rev().filter(has_children).for_each(|node| outline.add_children(tree, node));
        tree.nodes().filter(has_children).for_each(|node| outline.mark_tested_children(tree, node));
        outline
    }

    pub fn parent(&self, node: NodeId) -> NodeId {
        self.0[node].parent
    }

    /// The nodes around `node`, innermost first.
    pub fn ancestors(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        successors(Some(node), |&it| Some(self.parent(it)).filter(|&parent| parent != it)).skip(1)
    }

    pub fn last(&self, node: NodeId) -> NodeId {
        self.0[node].last
    }

    pub fn contains(&self, outer: NodeId, node: NodeId) -> bool {
        outer <= node && node <= self.last(outer)
    }

    pub fn exits(&self, node: NodeId) -> Exits {
        self.0[node].exits
    }

    pub fn exits_of(&self, nodes: impl IntoIterator<Item = NodeId>) -> Exits {
        Exits(nodes.into_iter().fold(0, |all, node| all | self.exits(node).0))
    }

    /// Whether nothing but the truth of the expression's value is used, if that truth is `truth`.
    pub fn is_only_tested(&self, node: NodeId, truth: bool) -> bool {
        self.0[node].is_only_tested[usize::from(truth)]
    }

    /// `first`, and the statements after it up to and including the first that may jump.
    pub fn segment(&self, first: NodeId) -> impl Iterator<Item = NodeId> {
        successors(Some(first), |&it| self.0[it].next.filter(|_| !self.exits(it).has_jump()))
    }

    /// The first statement of each segment, from `first` to the end of its block.
    pub fn segments(&self, first: Option<NodeId>) -> impl Iterator<Item = NodeId> {
        successors(first, |&it| self.0[self.segment(it).last()?].next)
    }

    fn add_children(&mut self, tree: &Tree, node: NodeId) {
        let kind = tree.kind(node);
        let own = match kind {
            Kind::Yield | Kind::YieldFrom => Exits::YIELD,
            Kind::Await | Kind::AsyncFor | Kind::AsyncWith => Exits::AWAIT,
            Kind::Comprehension if tree.is_async_clause(node) => Exits::AWAIT,
            _ => Jump::of(kind).map_or(0, |jump| 1 << jump as u8),
        };
        let mut has_blocks = kind == Kind::Lambda;
        for child in tree.children(node) {
            self.0[child].parent = node;
            self.0[node].last = self.last(node).max(self.last(child));
            has_blocks |= tree.kind(child).is_statement();
        }
        let mut from_children = self.exits_of(tree.children(node)).0;
        if has_blocks {
            for field in ["body", "orelse", "finalbody"] {
                for (statement, next) in
                    tree.children_in(node, field).zip(tree.children_in(node, field).skip(1))
                {
                    self.0[statement].next = Some(next);
                }
            }
            let exits_in = |field| self.exits_of(tree.children_in(node, field)).0;
            match kind {
                Kind::For | Kind::AsyncFor | Kind::While => {
                    from_children &= !(1 << Jump::Break as u8 | 1 << Jump::Continue as u8);
                    from_children |= exits_in("orelse");
                }
                Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::Lambda => {
                    from_children = exits_in("args") | exits_in("decorator_list");
                }
                _ => {}
            }
        }
        self.0[node].exits = Exits(own | from_children);
    }

    fn mark_tested_children(&mut self, tree: &Tree, node: NodeId) {
        let inherited = self.0[node].is_only_tested;
        let mut mark = |field, tested| {
            tree.children_in(node, field).for_each(|child| self.0[child].is_only_tested = tested);
        };
        match tree.kind(node) {
            Kind::If | Kind::While | Kind::Assert => mark("test", [true; 2]),
            Kind::Comprehension => mark("ifs", [true; 2]),
            Kind::MatchCase => mark("guard", [true; 2]),
            Kind::UnaryOp if tree.tag(node, 0) == Some("Not") => mark("operand", [true; 2]),
            Kind::IfExp => {
                mark("test", [true; 2]);
                mark("body", inherited);
                mark("orelse", inherited);
            }
            Kind::BoolOp => {
                // `and` drops a true operand and `or` a false one, unless it is the last.
                let mut tested = inherited;
                tested[usize::from(tree.tag(node, 0) == Some("And"))] = true;
                mark("values", tested);
                tree.children(node).last().inspect(|&last| self.0[last].is_only_tested = inherited);
            }
            _ => {}
        }
    }
}

/// Whether the value is a plain one whatever its operands are, as that of `x is None`.
pub(crate) fn is_never_traced(tree: &Tree, node: NodeId) -> bool {
    livescope_syntax::limits::deeper(|| match tree.kind(node) {
        Kind::Constant => true,
        Kind::Compare => {
            let mut operators = (0..).map_while(|index| tree.tag(node, index));
            operators.all(|operator| matches!(operator, "Is" | "IsNot" | "In" | "NotIn"))
        }
        Kind::BoolOp | Kind::UnaryOp => tree.children(node).all(|operand| is_never_traced(tree, operand)),
        _ => false,
    })
}
