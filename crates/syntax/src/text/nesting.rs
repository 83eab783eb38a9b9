//! A bound on the depth of a syntax tree, found without building it.

use smallvec::SmallVec;

use super::lines::Indent;
use super::tokens::{Dialect, TokenKind, Tokens};

/// The levels that a bracket, a statement or a lambda can add without any counted token. For example, `f(x for a, b
/// in c)` nests a call, a generator, a comprehension, a tuple and a name.
const SILENT_LEVELS: usize = 5;
/// `match` is the deepest block: the statement, a case, and then the body.
const BLOCK_LEVELS: usize = 2;

/// An upper bound on the depth of any tree, whole or partial, that a parser builds from `text`.
///
/// It takes linear time. It grows with chains of operators, brackets, lambdas, blocks and `elif`s, and
/// not with the number of statements or of items in a display.
pub fn nesting_bound(text: &str) -> usize {
    let (bound, is_ambiguous) = measure(text.as_bytes(), Dialect::Nested);
    if is_ambiguous { bound.max(measure(text.as_bytes(), Dialect::Flat).0) } else { bound }
}

/// A statement, or the inside of one bracket: a list of items.
#[derive(Default)]
struct Group {
    deepest_item: usize,
    /// The operators in the current item. Each may add a level.
    operators: usize,
    deepest_bracket: usize,
    /// Lambdas whose colon has not been seen. Commas in their parameters do not end the item.
    open_lambdas: usize,
}

impl Group {
    fn depth(&self) -> usize {
        self.deepest_item.max(self.operators + self.deepest_bracket) + SILENT_LEVELS
    }

    fn end_item(&mut self) {
        *self = Self { deepest_item: self.depth() - SILENT_LEVELS, ..Self::default() };
    }

    fn close_into(&mut self, outer: Self) {
        *self = Self { deepest_bracket: outer.deepest_bracket.max(self.depth()), ..outer };
    }
}

/// The blocks around the current statement: the indentation of each, and the depth of its latest line.
#[derive(Default)]
struct Blocks(SmallVec<[(usize, usize); 16]>);

impl Blocks {
    /// The depth of a line that starts with `word`.
    fn enter_line(&mut self, width: usize, word: &[u8]) -> usize {
        let mut previous = None;
        while let Some(&(_, depth)) = self.0.last().filter(|&&(open, _)| open >= width) {
            previous = Some(depth);
            self.0.pop();
        }
        let depth = match (word, previous) {
            (b"elif", Some(depth)) => depth + 1,
            (b"else", Some(depth)) => depth,
            _ => self.0.last().map_or(0, |&(_, depth)| depth) + BLOCK_LEVELS,
        };
        self.0.push((width, depth));
        depth
    }
}

/// The bound in one dialect, and whether the other may give a larger one.
fn measure(text: &[u8], dialect: Dialect) -> (usize, bool) {
    let mut tokens = Tokens::new(text, dialect);
    let mut blocks = Blocks::default();
    let mut outer: SmallVec<[Group; 8]> = SmallVec::new();
    let mut group = Group::default();
    let (mut bound, mut line_depth, mut line_start) = (0, 0, Some(0));
    let mut is_ambiguous = false;
    for token in tokens.by_ref() {
        let word = &text[token.start..token.end];
        if let Some(start) = line_start.take().filter(|_| token.kind != TokenKind::Newline) {
            is_ambiguous |= text[start..token.start].contains(&b'\\');
            line_depth = blocks.enter_line(Indent::at(text, start, dialect).width, word);
        }
        match token.kind {
            TokenKind::Name => match word {
                b"lambda" => {
                    group.open_lambdas += 1;
                    group.operators += SILENT_LEVELS;
                }
                b"not" | b"if" | b"and" | b"or" | b"in" | b"is" | b"await" | b"yield" | b"as" => {
                    group.operators += 1;
                }
                _ => {}
            },
            TokenKind::Operator => group.operators += 1,
            TokenKind::OpaqueTemplate => {
                let fields = word.iter().skip_while(|&&byte| byte != b'{').count();
                group.deepest_bracket = group.deepest_bracket.max(fields * SILENT_LEVELS);
            }
            TokenKind::Open | TokenKind::FieldOpen => {
                group.operators += usize::from(token.kind == TokenKind::Open);
                outer.push(std::mem::take(&mut group));
            }
            TokenKind::Close | TokenKind::FieldClose => group.close_into(outer.pop().unwrap_or_default()),
            TokenKind::Colon => group.open_lambdas = group.open_lambdas.saturating_sub(1),
            TokenKind::Comma if group.open_lambdas == 0 => group.end_item(),
            TokenKind::Semicolon => group.end_item(),
            TokenKind::Newline => {
                bound = bound.max(line_depth + std::mem::take(&mut group).depth());
                line_start = Some(token.end);
            }
            TokenKind::Literal | TokenKind::SpecStart | TokenKind::Comma | TokenKind::Assign => {}
        }
    }
    while let Some(unclosed) = outer.pop() {
        group.close_into(unclosed);
    }
    (bound.max(line_depth + group.depth()), is_ambiguous || tokens.is_ambiguous)
}
