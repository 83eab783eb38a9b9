//! Parsing, walking and limits, with no interpreter.

use livescope_anno::NodeId;
use livescope_syntax::limits::{MAX_DEPTH, MAX_TEXT_BYTES};
use livescope_syntax::text::SourceText;
use livescope_syntax::{
    Error, Kind, Numbered, Position, Tree, Visitor, ast, parse_definition, parse_module, walk, walk_expr,
};

fn names_seen_by_a_visitor(tree: &Tree) -> Vec<&str> {
    struct NameNodes(Vec<NodeId>);
    impl<'a> Visitor<'a> for NameNodes {
        fn visit_expr(&mut self, node: &'a ast::Expr<NodeId>) {
            self.0.extend(node.is_name_expr().then(|| node.id()));
            walk_expr(self, node);
        }
    }
    let mut nodes = NameNodes(Vec::new());
    tree.with_ast(|root| walk(&mut nodes, root));
    nodes.0.into_iter().map(|node| &tree.symbols()[tree.identifier(node).unwrap()]).collect()
}

fn on_a_small_stack(run: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_method_has_the_positions_of_its_file() {
    let file = SourceText::new("class K:\n    def f(self):\n        return 'é', N\n".into());
    let tree = parse_definition(&file.cut_block(&file.block_at(2).unwrap())).unwrap();
    let last = tree.nodes().last().unwrap();
    assert_eq!(
        (tree.kind(tree.root()), tree.start(tree.root())),
        (Kind::FunctionDef, Position { line: 2, column: 4 })
    );
    assert_eq!((tree.kind(last), tree.start(last)), (Kind::Name, Position { line: 3, column: 21 }));
}

#[test]
fn dedenting_leaves_strings_alone() {
    let file = SourceText::new(
        "if 1:\n  def f():\n# old\n    return '''a\n  b''', f'''\n  {x}''', (\n    1)\n".into(),
    );
    let dedented = file.cut_block(&file.block_at(2).unwrap()).dedented(1);
    assert_eq!(dedented.text(), "def f():\n# old\n  return '''a\n  b''', f'''\n  {x}''', (\n  1)\n");
}

#[test]
fn the_visitor_meets_every_name() {
    let text =
        "def f(p: a = b, *q: c, r=d):\n  match e:\n    case g.X(k=[h.Y]) if i: f'{j:{k}}', {**l, m: \u{b5}}";
    let tree = parse_module(text).unwrap();
    let mut names = names_seen_by_a_visitor(&tree);
    names.sort_unstable();
    assert_eq!(names.concat(), "abcdeghijklm\u{3bc}");
}

#[test]
fn what_the_parser_would_misread_is_refused() {
    for text in [r"'\ud800'", "a[*b]", r"f'{a:\n}'", "match a,:\n  case _: pass"] {
        assert!(matches!(parse_module(text), Err(Error::NeedsInterpreter { .. })), "{text}");
    }
    assert!(matches!(
        parse_module("x = 1\ny = = 2"),
        Err(Error::Syntax { position: Position { line: 2, column: 4 }, .. })
    ));
}

/// Texts whose trees are a little over `levels` deep.
fn nested(levels: usize) -> [String; 7] {
    [
        "a+".repeat(levels) + "a",
        "-".repeat(levels) + "a",
        "a".to_owned() + &".b".repeat(levels) + " = 1",
        "[".repeat(levels) + "a" + &"]".repeat(levels) + " = 1",
        "lambda: ".repeat(levels) + "a",
        format!("f'{{{}a}}'", "-".repeat(levels)),
        "if a: pass\n".to_owned() + &"elif a: pass\n".repeat(levels),
    ]
}

#[test]
fn the_deepest_trees_fit_a_small_stack() {
    on_a_small_stack(|| {
        for text in nested(MAX_DEPTH - 10) {
            assert_eq!(names_seen_by_a_visitor(&parse_module(&text).unwrap())[0], "a");
        }
    });
}

#[test]
fn text_past_a_limit_is_refused_on_a_small_stack() {
    on_a_small_stack(|| {
        for text in nested(MAX_DEPTH).into_iter().chain(nested(300_000)) {
            assert!(parse_module(&text).is_err_and(|error| error.is_limit()), "{}", &text[..30]);
        }
        assert_eq!(parse_module(&" ".repeat(MAX_TEXT_BYTES + 1)).err(), Some(Error::TooLong));
    });
}
