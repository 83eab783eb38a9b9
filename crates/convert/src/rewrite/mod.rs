//! Makes the direct form of a function, and its pieces.

mod expressions;
mod statements;

use std::ops::Range;

use livescope_anno::{Id, NodeId};
use livescope_syntax::{Builder, Constant, Draft, Kind, Position, Tree, Value};

use crate::{Piece, Program};

/// Where the code that is being rewritten runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// The body of a `def`, in its direct form.
    Function,
    /// The body of a piece. Nested blocks and operands are left out, to be pieces of their own.
    Piece,
    /// A lambda or a comprehension. It has no statement that could make a frame, so each hook brings its own cells.
    Expression,
    /// A class body, which gets no hooks: its variables cannot be shared through cells.
    Class,
}

struct Rewriter<'a> {
    program: &'a Program,
    tree: &'a Tree,
    builder: Builder<'a>,
    scope: Scope,
    /// Whether the innermost function is a piece. Unlike `scope`, it stays so in a comprehension.
    is_in_piece: bool,
    /// Whether the innermost `def` has a hook that needs its frame.
    uses_frame: bool,
    /// The subtrees that a piece has left out.
    holes: Vec<NodeId>,
}

pub(crate) fn direct(program: &Program) -> Tree {
    // The root's decorators and defaults have already run.
    let (mut rewriter, root) = (Rewriter::new(program, Scope::Class), program.tree.root());
    let root = if program.tree.kind(root) == Kind::Lambda {
        rewriter.expression(root)
    } else {
        rewriter.function(root)
    };
    rewriter.builder.finish(root)
}

pub(crate) fn piece(program: &Program, node: NodeId) -> Piece {
    let (tree, names, title) = (&program.tree, &program.names, format!("piece_{}", node.index()));
    let mut rewriter = Rewriter::new(program, Scope::Piece);
    let parent = program.outline.parent(node);
    let (mut roots, mut parameters, mut body) = (vec![node], vec![&names.runtime, &names.frame], Vec::new());
    if tree.kind(node).is_statement() {
        roots = program.outline.segment(node).collect();
        roots.iter().for_each(|&statement| rewriter.statement(statement, &mut body));
    } else if tree.kind(parent) == Kind::For {
        parameters.push(&names.item);
        let (target, item) = (rewriter.expression(node), rewriter.name(node, &names.item, "Load"));
        body.push(rewriter.assign(node, target, item));
    } else {
        let value = rewriter.expression(node);
        body.push(rewriter.add(Kind::Return, node, [("value", Value::Node(value))]));
    }

    rewriter.holes.sort_unstable();
    let variables = program.variables(&roots, &rewriter.holes);
    let in_cells: Vec<_> = variables.iter().filter(|it| !it.is_global).map(|it| it.name).collect();
    let globals = variables.iter().filter(|it| it.is_global && it.is_written).map(|it| it.name).collect();
    for (kind, declared) in [(Kind::Nonlocal, in_cells.clone()), (Kind::Global, globals)] {
        if !declared.is_empty() {
            body.insert(0, rewriter.add_marker(kind, node, [("names", Value::Texts(declared))]));
        }
    }
    let parameters = parameters
        .into_iter()
        .map(|name| rewriter.add_marker(Kind::Arg, node, [("arg", Value::Text(name))]))
        .collect();
    let arguments = rewriter.add_marker(Kind::Arguments, node, [("args", Value::Nodes(parameters))]);
    let fields =
        [("name", Value::Text(&title)), ("args", Value::Node(arguments)), ("body", Value::Nodes(body))];
    let root = rewriter.add_marker(Kind::FunctionDef, node, fields);
    Piece { tree: rewriter.builder.finish(root), variables: in_cells.into_iter().map(Into::into).collect() }
}

impl<'a> Rewriter<'a> {
    fn new(program: &'a Program, scope: Scope) -> Self {
        let (tree, is_in_piece) = (&program.tree, scope == Scope::Piece);
        Self {
            program,
            tree,
            builder: Builder::new(tree),
            scope,
            is_in_piece,
            uses_frame: false,
            holes: Vec::new(),
        }
    }

    fn within<T>(&mut self, scope: Scope, is_in_piece: bool, rewrite: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.scope, self.is_in_piece);
        (self.scope, self.is_in_piece) = (scope, is_in_piece);
        let result = rewrite(self);
        (self.scope, self.is_in_piece) = outer;
        result
    }

    /// A child that every node of its kind has.
    fn part(&self, node: NodeId, field: &str) -> NodeId {
        self.program.child(node, field).expect("the tree has been compiled, so it is well formed")
    }

    fn span(&self, node: NodeId) -> Range<Position> {
        self.tree.start(node)..self.tree.end(node)
    }

    /// A new node that tracebacks show as `at`.
    fn add(&mut self, kind: Kind, at: NodeId, fields: impl Into<Vec<(&'static str, Value<'a>)>>) -> Draft {
        self.builder.add(kind, self.span(at), fields)
    }

    /// A new node with no width, at the start of `at`. Python moves a method call to the last line of its
    /// attribute, so a hook's name must not span lines.
    fn add_marker(
        &mut self,
        kind: Kind,
        at: NodeId,
        fields: impl Into<Vec<(&'static str, Value<'a>)>>,
    ) -> Draft {
        self.builder.add(kind, self.tree.start(at)..self.tree.start(at), fields)
    }

    fn name(&mut self, at: NodeId, name: &'a str, context: &'static str) -> Draft {
        self.add_marker(Kind::Name, at, [("id", Value::Text(name)), ("ctx", Value::Tag(context))])
    }

    fn assign(&mut self, at: NodeId, target: Draft, value: Draft) -> Draft {
        self.add(Kind::Assign, at, [("targets", Value::Nodes(vec![target])), ("value", Value::Node(value))])
    }

    fn all_of(&mut self, at: NodeId, mut operands: Vec<Draft>) -> Draft {
        match operands.len() {
            1 => operands.remove(0),
            _ => self.add(Kind::BoolOp, at, [("op", Value::Tag("And")), ("values", Value::Nodes(operands))]),
        }
    }

    /// `ls__.method(*arguments)`
    fn hook(&mut self, at: NodeId, method: &'static str, arguments: impl Into<Vec<Draft>>) -> Draft {
        let runtime = self.name(at, &self.program.names.runtime, "Load");
        let fields =
            [("value", Value::Node(runtime)), ("attr", Value::Text(method)), ("ctx", Value::Tag("Load"))];
        let callee = self.add_marker(Kind::Attribute, at, fields);
        self.add(Kind::Call, at, [("func", Value::Node(callee)), ("args", Value::Nodes(arguments.into()))])
    }

    /// `ls__.method(frame__, node, *values)`
    fn frame_hook(&mut self, at: NodeId, method: &'static str, node: NodeId, values: &[Draft]) -> Draft {
        let arguments = [&[self.frame(at), self.id(at, node)], values].concat();
        self.hook(at, method, arguments)
    }

    fn id(&mut self, at: NodeId, node: NodeId) -> Draft {
        self.add_marker(Kind::Constant, at, [("value", Value::Constant(Constant::from(node.index() as i64)))])
    }

    /// What gives the runtime the cells that it needs to stage `at`.
    fn frame(&mut self, at: NodeId) -> Draft {
        if self.scope != Scope::Expression {
            self.uses_frame = true;
            return self.name(at, &self.program.names.frame, "Load");
        }
        self.capture(at, &[at])
    }

    /// `lambda: (a, b)`, whose closure has the cells of the variables that `roots` use.
    fn capture(&mut self, at: NodeId, roots: &[NodeId]) -> Draft {
        let variables = self.program.variables(roots, &[]).into_iter().filter(|it| !it.is_global);
        let names = variables.map(|it| self.name(at, it.name, "Load")).collect();
        let tuple =
            self.add_marker(Kind::Tuple, at, [("elts", Value::Nodes(names)), ("ctx", Value::Tag("Load"))]);
        let arguments = self.add_marker(Kind::Arguments, at, []);
        self.add_marker(Kind::Lambda, at, [("args", Value::Node(arguments)), ("body", Value::Node(tuple))])
    }
}
