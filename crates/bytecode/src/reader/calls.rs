//! Making functions and calling them.

use livescope_activity::Usage;
use livescope_activity::builder::BlockId;

use super::findings::{FoundCall, FoundCallee};
use super::run::Run;
use super::stack::StackValue;
use super::{Closure, NotUnderstood, Understood};
use crate::{CodeId, Value, ValueId};

/// `MAKE_FUNCTION_CLOSURE`. The lower bits stand for defaults and annotations.
const CLOSURE: u32 = 8;

/// Where a nested function is made.
pub(super) struct Site {
    pub code: CodeId,
    pub closure: Closure,
    /// The blocks before and after it is made.
    pub made_at: (BlockId, BlockId),
    /// The same for a call that takes it straight from the stack.
    pub called_at: Option<(BlockId, BlockId)>,
    pub may_run_later: bool,
}

impl Run<'_, '_> {
    pub(super) fn build_tuple(&mut self, count: usize) -> Understood {
        let items =
            self.stack.len().checked_sub(count).map(|first| &self.stack[first..]).ok_or(NotUnderstood)?;
        let cells =
            items.iter().map(|item| if let StackValue::Cell(slot) = item { Some(*slot) } else { None });
        let Some(closure) = cells.collect::<Option<Closure>>().filter(|_| count > 0) else {
            return self.replace(count, 1);
        };
        for _ in 0..count {
            self.pop()?;
        }
        self.stack.push(StackValue::Closure(self.closures.len() as u32));
        self.closures.push(closure);
        Ok(())
    }

    /// Before 3.13, `flags` says which attributes of the function are on the stack.
    pub(super) fn make_function(&mut self, flags: u32) -> Understood {
        let StackValue::Constant(id) = self.pop()? else { return Err(NotUnderstood) };
        let &Value::Code(code) = self.value(id) else { return Err(NotUnderstood) };
        let (site, made_at) = (self.sites.len() as u32, self.split());
        self.sites.push(Site {
            code,
            closure: Closure::new(),
            made_at,
            called_at: None,
            may_run_later: false,
        });
        if self.reader.decoded.set.minor_version < 13 {
            for flag in [CLOSURE, 4, 2, 1].into_iter().filter(|flag| flags & flag != 0) {
                self.pop_attribute(site, flag)?;
            }
        }
        self.stack.push(StackValue::Function(site));
        Ok(())
    }

    pub(super) fn set_function_attribute(&mut self, flag: u32) -> Understood {
        let function @ StackValue::Function(site) = self.pop()? else { return Err(NotUnderstood) };
        self.pop_attribute(site, flag)?;
        self.stack.push(function);
        Ok(())
    }

    fn pop_attribute(&mut self, site: u32, flag: u32) -> Understood {
        let known = self.sites[site as usize].closure.len();
        match self.pop()? {
            StackValue::Closure(cells) if flag == CLOSURE && known == 0 => {
                self.reader.spend(self.closures[cells as usize].len())?;
                self.sites[site as usize].closure = self.closures[cells as usize].clone();
                Ok(())
            }
            _ if flag == CLOSURE => Err(NotUnderstood),
            attribute => self.escape(attribute),
        }
    }

    /// Below the arguments lie the callee and a null, in either order, or the callee and one more argument.
    pub(super) fn call(
        &mut self,
        count: usize,
        keyword_names: Option<ValueId>,
        is_starred: bool,
    ) -> Understood {
        let bottom = self.index_at(count.saturating_add(2))?;
        let (callee, first) = match self.stack[bottom..] {
            [StackValue::Null, callee, ..] | [callee, StackValue::Null, ..] => (callee, bottom + 2),
            _ => (self.stack[bottom], bottom + 1),
        };
        let callee = match (callee, self.stack.get_mut(first)) {
            (StackValue::BuildClass, Some(body @ StackValue::Function(_))) => {
                std::mem::replace(body, StackValue::Computed)
            }
            _ => callee,
        };
        let found = match callee {
            StackValue::Access(access) if self.reader.builder.is_named(access) => {
                Some(FoundCallee::Access(access))
            }
            StackValue::Access(access) => self.reader.builder.last_attribute(access).map(FoundCallee::Method),
            StackValue::Attribute(name) => Some(FoundCallee::Method(name)),
            _ => None,
        };
        let start = self.reader.findings.arguments.len();
        for index in first..self.stack.len() {
            if found.is_some() && !is_starred {
                let argument = self.operand(self.stack[index])?;
                self.reader.findings.arguments.push(argument);
            } else {
                self.escape(self.stack[index])?;
            }
        }
        if let Some(callee) = found {
            let keywords =
                keyword_names.map(|names| self.identifiers(names)).transpose()?.unwrap_or_default();
            let arguments = start..self.reader.findings.arguments.len();
            if keywords.len() > arguments.len() {
                return Err(NotUnderstood);
            }
            self.reader.findings.calls.push(FoundCall { callee, arguments, keywords, is_starred });
        }
        self.stack.truncate(bottom);
        self.lowest = self.lowest.min(bottom);
        match callee {
            StackValue::Access(access) => self.reader.builder.note_usage(access, Usage::Called),
            StackValue::Function(site) => self.note_call(site),
            _ => self.escape(callee)?,
        }
        self.stack.push(if let StackValue::Access(access) = callee {
            StackValue::Result(access)
        } else {
            StackValue::Computed
        });
        Ok(())
    }

    /// The function is called here. If nothing else is done with it, this is the only time that it runs.
    fn note_call(&mut self, site: u32) {
        let (site, blocks) = (site as usize, self.split());
        let is_resumable = self.reader.decoded.program.codes[self.sites[site].code].is_resumable();
        self.sites[site].may_run_later |=
            is_resumable || self.sites[site].called_at.replace(blocks).is_some();
    }
}
