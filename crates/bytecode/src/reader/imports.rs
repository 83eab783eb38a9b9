//! Import statements.
//!
//! ```python
//! import a.b          # IMPORT_NAME gives `a`, which is stored
//! import a.b as c     # IMPORT_NAME gives `a`, and IMPORT_FROM takes `b` from it
//! from a import b, c  # IMPORT_NAME gives `a`, and an IMPORT_FROM takes each member
//! ```

use livescope_activity::builder::{SlotId, Source};
use livescope_syntax::{Constant, Position, Symbol};

use super::run::Run;
use super::stack::{StackValue, built_in_literal};
use super::{NotUnderstood, Understood};
use crate::Value;

/// One `IMPORT_NAME`.
pub(super) struct Statement {
    module: Symbol,
    level: u32,
    is_from: bool,
    position: Position,
}

impl Run<'_, '_> {
    pub(super) fn import_name(&mut self, module: Symbol) -> Understood {
        let is_from = match self.pop()? {
            StackValue::Constant(id) if matches!(self.value(id), Value::Tuple(items) if !items.is_empty()) => {
                true
            }
            entry => {
                self.literal(entry).filter(|it| *it == Constant::None).map(|_| false).ok_or(NotUnderstood)?
            }
        };
        let level = self.pop()?;
        let Some(Constant::Int(level)) = self.literal(level) else { return Err(NotUnderstood) };
        let level = u32::try_from(level).or(Err(NotUnderstood))?;
        self.stack.push(StackValue::Module { statement: self.imports.len() as u32, depth: 0 });
        self.imports.push(Statement { module, level, is_from, position: self.span.start });
        Ok(())
    }

    pub(super) fn import_from(&mut self, name: Symbol) -> Understood {
        let StackValue::Module { statement, depth } = self.stack[self.index_at(1)?] else {
            return Err(NotUnderstood);
        };
        let Statement { module, is_from, .. } = self.imports[statement as usize];
        let symbols = &self.reader.decoded.program.symbols;
        self.reader.spend(symbols[module].len())?;
        self.stack.push(if is_from {
            StackValue::Member { statement, name }
        } else if symbols[module].split('.').nth(depth as usize + 1) == Some(&symbols[name]) {
            StackValue::Module { statement, depth: depth + 1 }
        } else {
            return Err(NotUnderstood);
        });
        Ok(())
    }

    /// Records that the variable is bound to what an import gave.
    pub(super) fn import_into(
        &mut self,
        slot: SlotId,
        variable: Symbol,
        value: StackValue,
    ) -> Understood<Source> {
        self.add_import(value, Some((slot, variable)))
    }

    /// Records an import that goes to no variable, as in `from a import *`.
    pub(super) fn import_unbound(&mut self, value: StackValue) -> Understood {
        self.add_import(value, None).map(drop)
    }

    fn add_import(&mut self, value: StackValue, variable: Option<(SlotId, Symbol)>) -> Understood<Source> {
        let (statement, depth, member) = match value {
            StackValue::Module { statement, depth } => (statement, depth as usize, None),
            StackValue::Member { statement, name } => (statement, 0, Some(name)),
            _ => return Err(NotUnderstood),
        };
        let Statement { module, level, is_from, position } = self.imports[statement as usize];
        let text = &self.reader.decoded.program.symbols[module];
        self.reader.spend(text.len())?;
        let is_top = !is_from && depth == 0;
        if !is_from && !is_top && text.split('.').count() != depth + 1 {
            return Err(NotUnderstood);
        }
        // For `import a`, the top package and the named module are the same.
        let is_renamed = !text.contains('.') && variable.is_some_and(|(_, name)| name != module);
        let builder = &mut self.reader.builder;
        let source =
            builder.import((text, level), member, is_top && !is_renamed, variable.map(|(slot, _)| slot));
        self.reader.findings.import_positions.resize(builder.import_count(), position);
        Ok(source)
    }

    fn literal(&self, entry: StackValue) -> Option<Constant> {
        match entry {
            StackValue::Constant(id) => match self.value(id) {
                Value::Literal(literal) => Some(literal.clone()),
                _ => None,
            },
            _ => built_in_literal(entry),
        }
    }
}
