//! One pass over the blocks of one code.

use std::ops::Range;

use ahash::AHashMap;
use livescope_activity::ScopeId;
use livescope_activity::builder::{BlockId, SlotId};
use smallvec::SmallVec;

use super::calls::Site;
use super::imports::Statement;
use super::stack::StackValue;
use super::variables::Variables;
use super::{Closure, Nested, NotUnderstood, Reader, Understood};
use crate::blocks::{Block, Blocks};
use crate::decode::Handler;
use crate::opcodes::Op;
use crate::{Code, CodeId, Span, ValueId};

/// The state of reading one code.
pub(super) struct Run<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub code: &'a Code,
    pub scope: ScopeId,
    pub variables: Variables,
    pub stack: Vec<StackValue>,
    /// The lowest height of the stack since it was last passed to the exception handler.
    pub lowest: usize,
    /// The span of the current instruction.
    pub span: Span,
    /// What `KW_NAMES` has set for the next call.
    pub keyword_names: Option<ValueId>,
    pub sites: Vec<Site>,
    pub closures: Vec<Closure>,
    pub imports: Vec<Statement>,
    /// The builder's current block, to which accesses are added. A site splits one bytecode block into two builder
    /// blocks.
    pub part: BlockId,
    blocks: &'a Blocks,
    /// How many blocks have been started.
    started: usize,
    /// Where `saved_stacks` has the stack at the start of each block.
    entry_stacks: Vec<Option<Range<usize>>>,
    saved_stacks: Vec<StackValue>,
}

impl<'r, 'a> Run<'r, 'a> {
    /// `nested_in` is `None` for the outermost code, and otherwise has the class around it.
    pub fn new(
        reader: &'r mut Reader<'a>,
        id: CodeId,
        scope: ScopeId,
        closure: &[SlotId],
        nested_in: Option<Option<usize>>,
    ) -> Understood<Self> {
        let code = &reader.decoded.program.codes[id];
        let blocks = reader.decoded.blocks[id].as_ref().ok_or(NotUnderstood)?;
        reader.spend(blocks.instructions.len() + blocks.blocks.len() + code.variables.len())?;
        Ok(Self {
            variables: Variables::new(reader, code, blocks, scope, closure, nested_in)?,
            part: reader.builder.start_block(scope),
            reader,
            code,
            scope,
            stack: Vec::with_capacity(8),
            lowest: 0,
            span: Span::default(),
            keyword_names: None,
            sites: Vec::new(),
            closures: Vec::new(),
            imports: Vec::new(),
            blocks,
            started: 0,
            entry_stacks: vec![None; blocks.blocks.len()],
            saved_stacks: Vec::new(),
        })
    }

    /// Reads every block, and gives the first and the last part of each.
    pub fn finish(mut self) -> Understood<Vec<(BlockId, BlockId)>> {
        let blocks = &self.blocks.blocks;
        let mut is_loop_head = vec![false; blocks.len()];
        for (block, index) in blocks.iter().zip(0..) {
            block.successors().filter(|&to| to <= index).for_each(|to| is_loop_head[to as usize] = true);
        }
        self.entry_stacks[0] = Some(0..0);
        let mut parts = Vec::with_capacity(blocks.len());
        for (index, block) in blocks.iter().enumerate() {
            if index > 0 {
                self.part = self.reader.builder.start_block(self.scope);
            }
            let first = self.part;
            self.start(index, is_loop_head[index])?;
            self.read_block(block)?;
            parts.push((first, self.part));
        }
        for (block, &(_, last)) in blocks.iter().zip(&parts) {
            block.successors().for_each(|to| self.reader.builder.add_edge(last, parts[to as usize].0));
        }
        self.queue_nested_code();
        Ok(parts)
    }

    fn start(&mut self, block: usize, is_loop_head: bool) -> Understood {
        let saved = self.entry_stacks[block].clone().ok_or(NotUnderstood)?;
        self.started += 1;
        self.stack.clear();
        self.stack.extend_from_slice(&self.saved_stacks[saved.clone()]);
        // A compiled loop leaves the stack unchanged, except for the value that `await` and `yield from` send.
        if is_loop_head && let Some(top) = self.stack.pop() {
            self.escape(top)?;
            self.stack.push(StackValue::Computed);
            self.saved_stacks[saved.end - 1] = StackValue::Computed;
        }
        Ok(())
    }

    fn read_block(&mut self, block: &Block) -> Understood {
        let instructions = &self.blocks.instructions[block.instructions.clone()];
        self.lowest = 0;
        block.handler.map(|handler| self.raise_to(handler)).transpose()?;
        for (index, instruction) in instructions.iter().enumerate() {
            if let Some(handler) = block.handler.filter(|handler| self.lowest < handler.depth as usize) {
                self.raise_to(handler)?;
            }
            self.span = self.blocks.spans[instruction.ordinal as usize];
            self.read_instruction(instruction, instructions.get(index + 1))?;
        }
        if self.keyword_names.is_some() {
            return Err(NotUnderstood);
        }
        block.next.map(|next| self.go_to(next)).transpose()?;
        let Some(target) = block.target else { return Ok(()) };
        // In 3.11 a loop that ends pops its iterator, and a `SEND` that ends pops the receiver.
        if self.reader.decoded.set.minor_version == 11 {
            match instructions.last().map(|last| last.op) {
                Some(Op::ForIter) => self.replace(2, 0)?,
                Some(Op::Send) => self.replace(2, 1)?,
                _ => {}
            }
        }
        self.go_to(target)
    }

    fn raise_to(&mut self, Handler { target, depth, pushes_offset }: Handler) -> Understood {
        self.lowest = self.stack.len();
        let kept = self.stack.len().min(depth as usize);
        self.join(target, kept, depth as usize + 1 + usize::from(pushes_offset))
    }

    fn go_to(&mut self, block: u32) -> Understood {
        self.join(block, self.stack.len(), self.stack.len())
    }

    /// Enters `block` with the bottom `kept` entries of the stack, and computed values up to `length`.
    fn join(&mut self, block: u32, kept: usize, length: usize) -> Understood {
        self.reader.spend(length)?;
        let Some(saved) = self.entry_stacks[block as usize].clone() else {
            let start = self.saved_stacks.len();
            self.saved_stacks.extend_from_slice(&self.stack[..kept]);
            self.saved_stacks.resize(start + length, StackValue::Computed);
            self.entry_stacks[block as usize] = Some(start..start + length);
            return Ok(());
        };
        if saved.len() != length {
            return Err(NotUnderstood);
        }
        for (depth, at) in saved.enumerate() {
            let ours = if depth < kept { self.stack[depth] } else { StackValue::Computed };
            if ours != self.saved_stacks[at] {
                let theirs = std::mem::replace(&mut self.saved_stacks[at], StackValue::Computed);
                // That block was already read, assuming a stack entry that this path contradicts.
                if theirs != StackValue::Computed && (block as usize) < self.started {
                    return Err(NotUnderstood);
                }
                self.escape(ours)?;
                self.escape(theirs)?;
            }
        }
        Ok(())
    }

    /// Ends the builder's block, so that nested code can run here. Gives the blocks before and after.
    pub fn split(&mut self) -> (BlockId, BlockId) {
        let after = self.reader.builder.start_block(self.scope);
        let before = std::mem::replace(&mut self.part, after);
        self.reader.builder.add_edge(before, after);
        (before, after)
    }

    /// The compiler copies short blocks that return, so several sites may make the same function.
    fn queue_nested_code(&mut self) {
        let (waiting, mut queued) = (&mut self.reader.waiting, AHashMap::new());
        for Site { code, closure, made_at, called_at, may_run_later } in self.sites.drain(..) {
            let called_at = called_at.filter(|_| !may_run_later);
            let (runs_at_once, blocks) = (called_at.is_some(), called_at.unwrap_or(made_at));
            let index = *queued.entry((code, closure.clone(), runs_at_once)).or_insert_with(|| {
                let (parent, class) = (self.scope, self.variables.class);
                waiting.push_back(Nested {
                    code,
                    closure,
                    runs_at_once,
                    parent,
                    class,
                    sites: SmallVec::new(),
                });
                waiting.len() - 1
            });
            waiting[index].sites.push(blocks);
        }
    }
}
