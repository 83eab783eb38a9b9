//! Corrects what `rustpython-parser` gets wrong, or says that it cannot.

use livescope_anno::NodeId;
use rustpython_ast::text_size::{TextRange, TextSize};

use crate::flatten::Writer;
use crate::tree::{ABSENT, Positions};
use crate::{Constant, Kind, Tree, field};

/// What was misread, and where.
type Misread = (&'static str, TextSize);

pub(crate) fn apply(writer: &mut Writer, text: &str) -> Result<(), Misread> {
    if let Some(start) = crate::text::indentation_after_backslash(text) {
        return Err(("indentation on a continued line", TextSize::new(start as u32)));
    }
    let mut fixer = Fixer { writer, text };
    // Children first: a node may end where its corrected child does.
    fixer.writer.tree.nodes().rev().try_for_each(|node| fixer.node(node))
}

fn format_spec(tree: &Tree, piece: NodeId) -> Option<NodeId> {
    let is_field = tree.kind(piece) == Kind::FormattedValue;
    is_field.then(|| tree.optional_child(piece, field::formatted_value::FORMAT_SPEC))?
}

/// Whether the leftmost part of an f-string's field is a set or a dict.
fn may_start_with_brace(tree: &Tree, field: NodeId) -> bool {
    let leftmost = |&node: &NodeId| tree.children(node).nth(usize::from(tree.kind(node) == Kind::IfExp));
    std::iter::successors(Some(field), leftmost)
        .any(|node| matches!(tree.kind(node), Kind::Set | Kind::Dict | Kind::SetComp | Kind::DictComp))
}

struct Fixer<'a> {
    writer: &'a mut Writer,
    text: &'a str,
}

impl<'a> Fixer<'a> {
    fn node(&mut self, node: NodeId) -> Result<(), Misread> {
        let Writer { tree, ranges, .. } = &mut *self.writer;
        let range = ranges[node];
        let refuse_if =
            |is_misread: bool, construct| if is_misread { Err((construct, range.start())) } else { Ok(()) };
        let written = || self.text.get(range.start().to_usize()..range.end().to_usize()).unwrap_or_default();
        match tree.kind(node) {
            Kind::Constant => {
                let Some(Constant::Str(value)) = tree.constant(node) else { return Ok(()) };
                let is_replaced =
                    !value.is_ascii() && memchr::memmem::find(value, "\u{fffd}".as_bytes()).is_some();
                refuse_if(is_replaced && written().contains('\\'), "a lone surrogate")?;
                if tree.slot(node, field::constant::KIND) != ABSENT && !written().starts_with('u') {
                    // CPython records the prefix `u`, but not `U`.
                    tree.set_slot(node, field::constant::KIND, ABSENT);
                }
            }
            Kind::Subscript => {
                let key = tree.child(node, field::subscript::SLICE);
                refuse_if(tree.kind(key) == Kind::Starred, "a starred subscript")?
            }
            Kind::AnnAssign
                if ranges[tree.child(node, field::ann_assign::TARGET)].start() != range.start() =>
            {
                // `(x): int` does not declare `x`.
                tree.set_slot(node, field::ann_assign::SIMPLE, 0);
            }
            Kind::FormattedValue => {
                let Some(spec) = format_spec(tree, node) else { return Ok(()) };
                // After a field, Python 3.12 and later read the `{{` of `f"{a:{b}{{c}}}"` as text.
                let fields = tree.children(spec).filter(|&part| tree.kind(part) == Kind::FormattedValue);
                let has_braces = fields.skip(1).any(|field| may_start_with_brace(tree, field));
                refuse_if(has_braces, "`{{` in a format spec")?;
                let mut parts = tree.children(spec).filter_map(|part| tree.constant(part));
                let has_escape = parts.any(|part| part.as_str().is_none_or(|text| text.contains('\\')));
                refuse_if(has_escape, "an escape in a format spec")?;
            }
            Kind::JoinedStr => {
                let mut is_text =
                    tree.children(node).map(|part| tree.constant(part).map(|text| text.as_str() == Some("")));
                let uneven = is_text.try_fold(false, |after_text, part| match part {
                    Some(is_empty) => (!is_empty && !after_text).then_some(true),
                    None => Some(false),
                });
                drop(is_text);
                refuse_if(uneven.is_none(), "an f-string with an empty or divided piece")?;
                let written = written();
                let may_span_lines = ["\"\"\"", "'''", "\\\n"].iter().any(|mark| written.contains(mark));
                let is_joined_with_spec = tree
                    .children(node)
                    .any(|piece| format_spec(tree, piece).is_some() && ranges[piece] != range);
                let positions = if may_span_lines || is_joined_with_spec {
                    Positions::Unsure
                } else {
                    Positions::FStringPartsDiffer
                };
                tree.positions = tree.positions.max(positions);
                // Python 3.11 gives each piece of an f-string the position of the whole string.
                tree.children(node).for_each(|piece| ranges[piece] = range);
            }
            Kind::Match => {
                let subject = tree.child(node, field::match_::SUBJECT);
                let (is_tuple, subject_range) = (tree.kind(subject) == Kind::Tuple, ranges[subject]);
                let is_bare_tuple = is_tuple && subject_range.start() == range.start();
                let after = self.skip_blanks(subject_range.end(), b")");
                refuse_if(
                    is_bare_tuple || self.byte(after) == b',',
                    "a bare tuple as the subject of `match`",
                )?;
                self.end_with_block(node);
            }
            Kind::Call => self.give_generator_the_parentheses(node),
            Kind::NamedExpr => self.cover_parentheses_of_value(node),
            Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::ClassDef | Kind::If | Kind::While => {
                self.end_with_block(node)
            }
            Kind::For | Kind::AsyncFor | Kind::With | Kind::AsyncWith | Kind::Try | Kind::TryStar => {
                self.end_with_block(node)
            }
            Kind::ExceptHandler | Kind::MatchCase => self.end_with_block(node),
            _ => {}
        }
        Ok(())
    }

    /// In `f(x for x in y)`, CPython counts the call's parentheses as the generator's.
    fn give_generator_the_parentheses(&mut self, call: NodeId) {
        let Writer { tree, ranges, .. } = &*self.writer;
        let Some(generator) =
            tree.children(call).nth(1).filter(|&first| tree.kind(first) == Kind::GeneratorExp)
        else {
            return;
        };
        let opening = self.skip_blanks(ranges[tree.child(call, field::call::FUNC)].end(), b")");
        let Some(last_clause) = tree.children(generator).last() else { return };
        if ranges[last_clause].end() == ranges[generator].end() {
            self.writer.ranges[generator] =
                TextRange::new(opening.min(ranges[call].end()), ranges[call].end());
        }
    }

    /// `x := (y)` ends after the parenthesis.
    fn cover_parentheses_of_value(&mut self, node: NodeId) {
        let Writer { tree, ranges, .. } = &*self.writer;
        let value = ranges[tree.child(node, field::named_expr::VALUE)];
        let (mut before, mut end) = (ranges[tree.child(node, field::named_expr::TARGET)].end(), value.end());
        loop {
            before = self.skip_blanks(before, b":=");
            if before >= value.start() || self.byte(before) != b'(' {
                break;
            }
            before += TextSize::new(1);
            end = self.skip_blanks(end, b"") + TextSize::new(1);
        }
        self.writer.ranges[node] = ranges[node].cover_offset(end);
    }

    /// A compound statement ends where its last block does, after a final semicolon if there is one.
    fn end_with_block(&mut self, node: NodeId) {
        let Writer { tree, ranges, .. } = &*self.writer;
        let Some(mut end) = tree.children(node).map(|child| ranges[child].end()).max() else { return };
        let rest = self.text.get(end.to_usize()..).unwrap_or_default();
        let mut after = rest.trim_start_matches([' ', '\t', '\x0c']);
        while let Some(continued) = after.strip_prefix("\\\n") {
            after = continued.trim_start_matches([' ', '\t', '\x0c']);
        }
        if after.starts_with(';') {
            end += TextSize::new((rest.len() - after.len() + 1) as u32);
        }
        self.writer.ranges[node] = TextRange::new(ranges[node].start().min(end), end);
    }

    /// The first offset from `at` on that is not blank, a comment or one of `also`.
    fn skip_blanks(&self, mut at: TextSize, also: &[u8]) -> TextSize {
        let mut in_comment = false;
        while at.to_usize() < self.text.len() {
            let byte = self.byte(at);
            in_comment = byte == b'#' || in_comment && byte != b'\n';
            if !(in_comment || byte.is_ascii_whitespace() || byte == b'\\' || also.contains(&byte)) {
                break;
            }
            at += TextSize::new(1);
        }
        at
    }

    fn byte(&self, at: TextSize) -> u8 {
        self.text.as_bytes().get(at.to_usize()).copied().unwrap_or_default()
    }
}
