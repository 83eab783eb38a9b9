//! Text to a tree, with `rustpython-parser`.

use std::panic::catch_unwind;

use rustpython_ast::text_size::TextSize;
use rustpython_ast::{Mod, Stmt};
use rustpython_parser::{Mode, parse_tokens};

use crate::flatten::{Flatten, Writer};
use crate::limits::{self, MAX_DEPTH};
use crate::quick_tokens::QuickTokens;
use crate::snippet::{Framing, Snippet};
use crate::text::Definition;
use crate::{Error, Position, Tree, fixups};

/// Parses a whole module. The root is a `Module`.
pub fn parse_module(text: &str) -> Result<Tree, Error> {
    parse(&Snippet::whole(text, Framing::Module))
}

/// Parses one expression, which is the root.
pub fn parse_expression(text: &str) -> Result<Tree, Error> {
    parse(&Snippet::whole(text.trim(), Framing::Expression))
}

/// Parses one function, lambda or class, which is the root. Positions are those of its file.
pub fn parse_definition(definition: &Definition) -> Result<Tree, Error> {
    parse(&Snippet::of(definition))
}

pub(crate) fn parse(snippet: &Snippet<'_>) -> Result<Tree, Error> {
    let text = &*snippet.text;
    let depth_bound = limits::check_text(text)?;
    let lines = Lines::of(snippet);
    let refusal = |message: String, offset| Error::Syntax { message, position: lines.position(offset) };
    let mode = if snippet.is_expression() { Mode::Expression } else { Mode::Module };

    let mut writer = Writer::for_text(text);
    limits::with_room_for(depth_bound, || {
        let parsed = catch_unwind(|| {
            parse_tokens(QuickTokens::of(text), mode, "")
                .or_else(|_| rustpython_parser::parse(text, mode, ""))
        })
        .map_err(|_| refusal("the parser failed".into(), TextSize::default()))?
        .map_err(|error| refusal(error.error.to_string(), error.offset))?;
        let root = match (&parsed, snippet.framing) {
            (Mod::Expression(expression), _) => Some(expression.body.flatten(&mut writer)),
            (Mod::Module(module), Framing::Statement) => {
                only(&module.body).map(|root| root.flatten(&mut writer))
            }
            (Mod::Module(module), Framing::IndentedStatement) => {
                let frame = only(&module.body).and_then(Stmt::as_if_stmt);
                frame.and_then(|frame| only(&frame.body)).map(|root| root.flatten(&mut writer))
            }
            _ => Some(parsed.flatten(&mut writer)),
        };
        root.ok_or_else(|| refusal("expected one definition".into(), TextSize::default()))
    })?;
    if writer.tree.depth > MAX_DEPTH {
        return Err(Error::TooDeep);
    }
    fixups::apply(&mut writer, text).map_err(|(construct, offset)| Error::NeedsInterpreter {
        construct,
        position: lines.position(offset),
    })?;

    let Writer { mut tree, ranges, .. } = writer;
    for (id, range) in ranges.iter() {
        let node = &mut tree.nodes[id];
        if node.kind.layout().has_positions {
            (node.start, node.end) = (lines.position(range.start()), lines.position(range.end()));
        }
    }
    tree.shrink_to_fit();
    Ok(tree)
}

fn only(statements: &[Stmt]) -> Option<&Stmt> {
    statements.first().filter(|_| statements.len() == 1)
}

struct Lines<'a> {
    snippet: &'a Snippet<'a>,
    starts: Vec<u32>,
}

impl<'a> Lines<'a> {
    fn of(snippet: &'a Snippet<'a>) -> Self {
        let mut starts = Vec::with_capacity(snippet.text.len() / 24 + 4);
        starts.push(0);
        starts.extend(memchr::memchr_iter(b'\n', snippet.text.as_bytes()).map(|newline| newline as u32 + 1));
        Self { snippet, starts }
    }

    fn position(&self, offset: TextSize) -> Position {
        let offset = offset.to_u32();
        let line = self.starts.partition_point(|&start| start <= offset);
        self.snippet.in_file(Position { line: line as u32, column: offset - self.starts[line - 1] })
    }
}
