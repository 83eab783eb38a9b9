//! What each opcode of one Python version means.

/// What an instruction does, in terms that all versions share.
///
/// The canonical form holds these numbers, so new ones go at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Op {
    /// An unknown opcode, or one whose argument refers to nothing.
    Invalid,
    /// It does nothing.
    Skip,
    Jump,
    /// A loop with nothing in it, which only an interrupt ends.
    Spin,
    /// It takes values from the stack and leaves new ones. [`Meaning::effect`] says how many.
    Plain,
    /// A return or a raise.
    Leave,
    /// Pops a value, and goes to the target if it is false.
    Unless,
    /// Pops a value, and goes to the target unless it is `None`.
    UnlessNone,
    ForIter,
    Send,
    LoadGlobal,
    StoreGlobal,
    DeleteGlobal,
    LoadName,
    StoreName,
    DeleteName,
    /// Pops a class's namespace, and looks there before the globals.
    LoadMemberOrGlobal,
    LoadFast,
    StoreFast,
    DeleteFast,
    LoadDeref,
    StoreDeref,
    DeleteDeref,
    /// Looks in the running class's namespace, then in a cell.
    LoadClassDeref,
    /// The same, with the namespace popped.
    LoadMemberOrDeref,
    /// Pushes a cell, for a nested function.
    LoadClosure,
    /// Moves a variable to the stack, so that an inlined comprehension can use its slot.
    SaveVariable,
    LoadAttr,
    StoreAttr,
    DeleteAttr,
    LoadSuperAttr,
    LoadItem,
    StoreItem,
    DeleteItem,
    LoadSlice,
    StoreSlice,
    LoadConst,
    /// Pushes its argument.
    LoadInteger,
    /// Pushes one of the interpreter's common constants.
    LoadCommon,
    PushNull,
    /// Puts a null below the top of the stack.
    NullBelow,
    Copy,
    Swap,
    Pop,
    /// Names the last arguments of the next call.
    KeywordNames,
    Call,
    /// A call with the names of its keywords on the stack.
    CallKeywords,
    /// `f(*a, **k)`
    CallStarred,
    ImportName,
    ImportFrom,
    BuildTuple,
    MakeFunction,
    SetFunctionAttribute,
    LoadBuildClass,
    Contains,
    Operator,
    MatchClass,
    SetupAnnotations,
    LoadLocals,
}

/// How an opcode is written as one or more [`Op`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    One(Op),
    ExtendedArg,
    /// It starts or resumes a frame, so its position is not that of an expression.
    Resume,
    /// Two variables, four bits each.
    Pair(Op, Op),
    /// The lowest bit says that a call follows.
    Callable(Op),
    Method,
    ReturnConst,
    /// An [`Op::Plain`] whose argument only serves debuggers.
    WithoutArgument,
    /// A test, and whether it jumps when the test holds.
    Test(Op, bool),
    /// The same for truth, but the value stays on the stack if it jumps.
    TestOrPop(bool),
}

/// How many values an instruction with some argument pops, and how many it pushes.
pub(crate) type Effect = fn(usize) -> (usize, usize);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Meaning {
    pub form: Form,
    /// Only for [`Op::Plain`] and [`Op::Leave`].
    pub effect: Effect,
    pub jumps_backward: bool,
    /// The code units of inline cache that follow.
    pub caches: u8,
}

/// The opcodes of one version of CPython, 3.11 to 3.15.
#[derive(Debug)]
pub struct InstructionSet {
    pub(crate) minor_version: u8,
    meanings: [Meaning; 256],
    pub(crate) return_value: u8,
    pub(crate) end_for: Option<u8>,
}

impl InstructionSet {
    /// `opcodes` has the name, number and count of inline cache entries of each, as in the `opcode` module.
    pub fn new<'a>(minor_version: u8, opcodes: impl IntoIterator<Item = (&'a str, u8, u8)>) -> Self {
        let unknown =
            Meaning { form: Form::One(Op::Invalid), effect: |_| (0, 0), jumps_backward: false, caches: 0 };
        let mut set = Self { minor_version, meanings: [unknown; 256], return_value: 0, end_for: None };
        for (name, number, caches) in opcodes {
            let effect = effect(name, minor_version);
            let plain = Form::One(if effect.is_some() { Op::Plain } else { Op::Invalid });
            set.meanings[usize::from(number)] = Meaning {
                form: form(name, minor_version).unwrap_or(plain),
                effect: effect.unwrap_or(unknown.effect),
                jumps_backward: name.contains("BACKWARD"),
                caches,
            };
            match name {
                "RETURN_VALUE" => set.return_value = number,
                "END_FOR" => set.end_for = Some(number),
                _ => {}
            }
        }
        set
    }

    #[inline]
    pub(crate) fn meaning(&self, opcode: u8) -> &Meaning {
        &self.meanings[usize::from(opcode)]
    }
}

fn form(name: &str, minor: u8) -> Option<Form> {
    use Op::*;

    if let Some(test) = name.strip_prefix("POP_JUMP_") {
        return match test.trim_start_matches("FORWARD_").trim_start_matches("BACKWARD_") {
            "IF_TRUE" => Some(Form::Test(Unless, true)),
            "IF_FALSE" => Some(Form::Test(Unless, false)),
            "IF_NONE" => Some(Form::Test(UnlessNone, true)),
            "IF_NOT_NONE" => Some(Form::Test(UnlessNone, false)),
            _ => None,
        };
    }
    Some(Form::One(match name {
        "EXTENDED_ARG" => return Some(Form::ExtendedArg),
        "RESUME" => return Some(Form::Resume),
        "LOAD_FAST_LOAD_FAST" | "LOAD_FAST_BORROW_LOAD_FAST_BORROW" => {
            return Some(Form::Pair(LoadFast, LoadFast));
        }
        "STORE_FAST_LOAD_FAST" => return Some(Form::Pair(StoreFast, LoadFast)),
        "STORE_FAST_STORE_FAST" => return Some(Form::Pair(StoreFast, StoreFast)),
        "LOAD_GLOBAL" => return Some(Form::Callable(LoadGlobal)),
        "LOAD_ATTR" if minor >= 12 => return Some(Form::Callable(LoadAttr)),
        "LOAD_METHOD" => return Some(Form::Method),
        "RETURN_CONST" => return Some(Form::ReturnConst),
        "END_ASYNC_FOR" => return Some(Form::WithoutArgument),
        "JUMP_IF_TRUE_OR_POP" => return Some(Form::TestOrPop(true)),
        "JUMP_IF_FALSE_OR_POP" => return Some(Form::TestOrPop(false)),
        "NOP" | "NOT_TAKEN" | "PRECALL" => Skip,
        "JUMP_FORWARD" | "JUMP_BACKWARD" | "JUMP_BACKWARD_NO_INTERRUPT" => Jump,
        "RETURN_VALUE" | "RAISE_VARARGS" | "RERAISE" => Leave,
        "FOR_ITER" => ForIter,
        "SEND" => Send,
        "STORE_GLOBAL" => StoreGlobal,
        "DELETE_GLOBAL" => DeleteGlobal,
        "LOAD_NAME" => LoadName,
        "STORE_NAME" => StoreName,
        "DELETE_NAME" => DeleteName,
        "LOAD_FROM_DICT_OR_GLOBALS" => LoadMemberOrGlobal,
        "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_FAST_BORROW" => LoadFast,
        "STORE_FAST" => StoreFast,
        "DELETE_FAST" => DeleteFast,
        "LOAD_DEREF" => LoadDeref,
        "STORE_DEREF" => StoreDeref,
        "DELETE_DEREF" => DeleteDeref,
        "LOAD_CLASSDEREF" => LoadClassDeref,
        "LOAD_FROM_DICT_OR_DEREF" => LoadMemberOrDeref,
        "LOAD_CLOSURE" => LoadClosure,
        "LOAD_FAST_AND_CLEAR" => SaveVariable,
        "LOAD_ATTR" => LoadAttr,
        "STORE_ATTR" => StoreAttr,
        "DELETE_ATTR" => DeleteAttr,
        "LOAD_SUPER_ATTR" => LoadSuperAttr,
        "BINARY_SUBSCR" => LoadItem,
        "STORE_SUBSCR" => StoreItem,
        "DELETE_SUBSCR" => DeleteItem,
        "BINARY_SLICE" => LoadSlice,
        "STORE_SLICE" => StoreSlice,
        "LOAD_CONST" => LoadConst,
        "LOAD_SMALL_INT" => LoadInteger,
        "LOAD_COMMON_CONSTANT" => LoadCommon,
        "PUSH_NULL" => PushNull,
        "COPY" => Copy,
        "SWAP" => Swap,
        "POP_TOP" => Pop,
        "KW_NAMES" => KeywordNames,
        "CALL" => Call,
        "CALL_KW" => CallKeywords,
        "CALL_FUNCTION_EX" => CallStarred,
        "IMPORT_NAME" => ImportName,
        "IMPORT_FROM" => ImportFrom,
        "BUILD_TUPLE" => BuildTuple,
        "MAKE_FUNCTION" => MakeFunction,
        "SET_FUNCTION_ATTRIBUTE" => SetFunctionAttribute,
        "LOAD_BUILD_CLASS" => LoadBuildClass,
        "CONTAINS_OP" => Contains,
        "BINARY_OP" => Operator,
        "LOAD_LOCALS" => LoadLocals,
        "MATCH_CLASS" => MatchClass,
        "SETUP_ANNOTATIONS" => SetupAnnotations,
        _ => return None,
    }))
}

/// An instruction that looks at a value and leaves it there counts as popping it and pushing another.
#[rustfmt::skip]
fn effect(name: &str, minor: u8) -> Option<Effect> {
    Some(match name {
        "END_FOR" if minor == 12 => |_| (2, 0),
        "GET_ITER" if minor >= 15 => |_| (1, 2),
        "POP_ITER" if minor >= 15 => |_| (2, 0),
        "END_SEND" if minor >= 15 => |_| (3, 1),
        "COPY_FREE_VARS" | "MAKE_CELL" => |_| (0, 0),
        // The generator starts with the value that is first sent to it.
        "LOAD_ASSERTION_ERROR" | "RETURN_GENERATOR" | "WITH_EXCEPT_START" => |_| (0, 1),
        "DICT_MERGE" | "DICT_UPDATE" | "END_FOR" | "IMPORT_STAR" | "LIST_APPEND" | "LIST_EXTEND"
        | "POP_EXCEPT" | "POP_ITER" | "PRINT_EXPR" | "RERAISE" | "RETURN_VALUE" | "SET_ADD"
        | "SET_UPDATE" => |_| (1, 0),
        "ASYNC_GEN_WRAP" | "CALL_INTRINSIC_1" | "CONVERT_VALUE" | "FORMAT_SIMPLE" | "GET_AITER"
        | "GET_AWAITABLE" | "GET_ITER" | "GET_YIELD_FROM_ITER" | "LIST_TO_TUPLE" | "TO_BOOL" | "UNARY_INVERT"
        | "UNARY_NEGATIVE" | "UNARY_NOT" | "UNARY_POSITIVE" | "YIELD_VALUE" => |_| (1, 1),
        "BEFORE_ASYNC_WITH" | "BEFORE_WITH" | "GET_ANEXT" | "GET_LEN" | "LOAD_SPECIAL" | "MATCH_MAPPING"
        | "MATCH_SEQUENCE" | "PUSH_EXC_INFO" => |_| (1, 2),
        "END_ASYNC_FOR" | "MAP_ADD" => |_| (2, 0),
        "BUILD_TEMPLATE" | "CALL_INTRINSIC_2" | "COMPARE_OP" | "END_SEND" | "FORMAT_WITH_SPEC" | "IS_OP"
        | "PREP_RERAISE_STAR" => |_| (2, 1),
        "CHECK_EG_MATCH" | "CHECK_EXC_MATCH" => |_| (2, 2),
        "MATCH_KEYS" => |_| (2, 3),
        "CLEANUP_THROW" => |_| (3, 2),
        "BUILD_LIST" | "BUILD_SET" | "BUILD_STRING" => |count| (count, 1),
        "BUILD_SLICE" => |count| (2 + usize::from(count == 3), 1),
        "BUILD_MAP" => |count| (count.saturating_mul(2), 1),
        "BUILD_CONST_KEY_MAP" => |count| (count.saturating_add(1), 1),
        "BUILD_INTERPOLATION" => |flags| (2 + (flags & 1), 1),
        "FORMAT_VALUE" => |flags| (1 + (flags >> 2 & 1), 1),
        "RAISE_VARARGS" => |count| (count, 0),
        "UNPACK_SEQUENCE" => |count| (1, count),
        "UNPACK_EX" => |counts| (1, 1 + (counts & 255) + (counts >> 8)),
        _ => return None,
    })
}
