//! Cutting and parsing take any text, and a cut ends where the parser says that the definition does.

#![no_main]

use libfuzzer_sys::fuzz_target;
use livescope_syntax::text::{Definition, SourceText, literal_defaults, nesting_bound};
use livescope_syntax::{Kind, Tree, parse_definition, parse_module};

fuzz_target!(|text: &str| {
    let file = SourceText::new(text.to_owned());
    let mut cuts = Vec::new();
    for line in 0..=file.position(file.as_str().len()).0.min(64) + 1 {
        if let Some(block) = file.block_at(line) {
            file.classes(|name| name == block.name()).for_each(drop);
            cuts.push(file.cut_block(&block));
        }
        cuts.extend(file.lambdas_at(line).iter().take(4).map(|lambda| file.cut_lambda(lambda)));
    }
    for cut in &cuts {
        let start = file.offset(cut.start().0, cut.start().1).expect("a cut starts in the file");
        assert!(file.as_str()[start..].starts_with(cut.text()));
        literal_defaults(cut.text());
        let _ = parse_definition(cut);
    }
    if let Ok(module) = parse_module(file.as_str()) {
        assert!(depth(&module) <= nesting_bound(file.as_str()));
        cuts.iter().for_each(|cut| check_end(&module, cut));
    }
});

fn depth(tree: &Tree) -> usize {
    let (mut deepest, mut pending) = (0, vec![(tree.root(), 0)]);
    while let Some((node, depth)) = pending.pop() {
        deepest = deepest.max(depth);
        pending.extend(tree.children(node).map(|child| (child, depth + 1)));
    }
    deepest
}

/// A cut that parses has the extent of the definition that starts there in the whole module.
fn check_end(module: &Tree, cut: &Definition) {
    let Ok(alone) = parse_definition(cut) else { return };
    let root = alone.root();
    let is_twin = |&node: &_| module.kind(node) == alone.kind(root) && module.start(node) == alone.start(root);
    // The parser's positions inside f-strings are not reliable.
    if module.nodes().all(|node| module.kind(node) != Kind::JoinedStr)
        && let Some(twin) = module.nodes().find(is_twin)
    {
        assert_eq!(module.end(twin), alone.end(root));
    }
}
