//! The rows of installed libraries. `docs/libraries.md` lists them, and `tests/libraries` tests each.

use crate::InstanceKind;
use crate::{Row, arrays, frames, models, standard};

/// The row of a class. Only the top package of its module matters, since libraries move their classes about.
pub fn row(module: &str, name: &str) -> Option<Row> {
    let package = module.split('.').next().unwrap_or(module);
    standard::row(package, name).or_else(|| library_row(package, name))
}

fn library_row(package: &str, name: &str) -> Option<Row> {
    Some(match (package, name) {
        // Outputs and locks
        ("filelock", "BaseFileLock")
        | ("loguru", "Logger")
        | ("multiprocess", "SemLock" | "Condition")
        | ("rich", "Console" | "Progress")
        | ("structlog", "BoundLoggerBase" | "BoundLoggerLazyProxy" | "AsyncBoundLogger")
        | ("structlog", "PrintLogger" | "WriteLogger" | "BytesLogger") => {
            Row::of_kind(InstanceKind::Output(&[]))
        }
        ("tqdm", "tqdm") => Row::of_kind(InstanceKind::Output(&["iterable"])),

        // Pools and event loops
        ("joblib", "Parallel") => Row::of_kind(InstanceKind::Output(&["return_as"])),
        ("twisted", "ReactorBase") => Row::of_kind(InstanceKind::Output(&[])),
        ("multiprocess", "Pool") => standard::POOL,

        // Classes. The members that these libraries add to a user's class are in `generated`.
        ("attr", "Attribute") | ("pydantic", "BaseModel") => Row::without(&[]),
        ("pydantic", "Decorator") => Row::without(&["cls_ref"]),
        ("pydantic", "PydanticRecursiveRef") => Row::without(&["type_ref"]),
        ("pydantic", "ModelPrivateAttr") => Row::without(&["_default_factory_takes_validated_data"]),
        ("pydantic", "FieldInfo") => Row::options(models::field_info, &["_attributes_set"])
            .scratch(&["_original_assignment", "_original_annotation"]),
        ("pydantic", "TypeAdapter") => {
            Row::without(&["core_schema", "serializer", "_module_name", "_parent_depth"])
        }
        ("pydantic", "ValidateCallWrapper") => Row::without(&["ns_resolver", "module", "qualname"]),
        // The builder of a schema, which a few closures in it still hold.
        ("pydantic", "GenerateSchema" | "CallbackGetCoreSchemaHandler") => {
            Row::of_kind(InstanceKind::Fields(&[]))
        }
        ("pydantic_core", "SchemaValidator" | "SchemaSerializer") => {
            Row::options(models::compiled_schema, &[])
        }

        // Wrappers
        ("beartype", "BeartypeConf") => Row::without(&["_hash", "_repr", "_conf_args", "_conf_kwargs"]),
        ("cachetools", "_WrapperBase") => Row::without(&["cache", "*__hits", "*__misses", "*__pending"])
            .unwatched("the results that its cache holds"),
        ("jax", "custom_jvp" | "custom_vjp") => Row::without(&[]),
        ("jaxlib", "PjitFunction") => Row::options(models::jitted, &["_jit_info", "_fun"]),
        ("joblib", "MemorizedFunc") => Row::without(&[
            "timestamp",
            "store_backend",
            "func_id",
            "_func_code_info",
            "_func_code_id",
            "_verbose",
        ]),
        ("livescope", "Cached") => Row::options(models::cached_transform, &["__wrapped__"]),
        ("livescope", "Dispatcher") => Row::options(models::dispatcher, &["__wrapped__"]),
        ("livescope", "Shortcut") => Row::of_kind(InstanceKind::Wrapper(&["_wrapper"])),
        ("numpy", "vectorize") => Row::without(&["_ufunc", "_doc"]),
        ("tenacity", "BaseRetrying") => Row::without(&["_local"]),

        // Arrays
        ("numpy", "dtype" | "number" | "bool" | "bool_" | "datetime64")
        | ("regex" | "_regex", "Pattern")
        | ("torch", "device") => Row::of_kind(InstanceKind::Frozen),
        ("numpy", "ndarray") => Row::data(arrays::unbuffered, &[]).hiding(&[
            ("__array_interface__", "strides"),
            ("base", "base"),
            ("ctypes", "strides"),
            ("data", "strides"),
            ("flags", "flags.num"),
            ("metadata", "dtype.metadata"),
            ("strides", "strides"),
        ]),
        ("numpy", "MaskedArray") => Row::data(arrays::masked, &["_fill_value"]),
        ("numpy", "memmap") => Row::without(&["_mmap", "filename", "mode", "offset"]).hiding(&[
            ("filename", "filename"),
            ("mode", "mode"),
            ("offset", "offset"),
        ]),
        ("numpy", "RandomState") => Row::options(arrays::global_generator, &[]),
        ("jaxlib", "ArrayImpl") => Row::frozen_data(arrays::jax_array, &[]).hiding(&[
            ("device", "sharding.__repr__()"),
            ("devices", "sharding.__repr__()"),
            ("sharding", "sharding.__repr__()"),
        ]),
        ("jax", "PRNGKeyArray") => Row::without(&["_consumed", "_source_info"]),
        ("torch", "Tensor") => Row::data(arrays::tensor, &[]).hiding(&[
            ("is_contiguous", "stride()"),
            ("storage_offset", "storage_offset()"),
            ("stride", "stride()"),
            ("_version", "_version"),
        ]),
        ("torch", "TypedStorage") => Row::without(&[]),
        ("torch", "UntypedStorage") => Row::data(arrays::storage, &[]),
        ("scipy", "_cs_matrix" | "_coo_base") => {
            Row::data(arrays::sparse, &["data", "indices", "indptr", "coords"])
                .scratch(&["maxprint", "*has_canonical_format", "*has_sorted_indices"])
                .hiding(&[
                    ("col", "col"),
                    ("coords", "coords"),
                    ("data", "data"),
                    ("has_canonical_format", "has_canonical_format"),
                    ("indices", "indices"),
                    ("indptr", "indptr"),
                    ("row", "row"),
                ])
        }
        ("scipy", "UnivariateDistribution" | "ContinuousDistribution") => {
            Row::without(&["*_cache", "_moment_methods"])
        }

        // Frames
        ("pandas", "DataFrame") => {
            Row::data(frames::pandas_frame, &["_mgr", "_flags"]).scratch(PANDAS_CACHES)
        }
        ("pandas", "Series") => Row::data(frames::pandas_series, &["_mgr", "_flags"]).scratch(PANDAS_CACHES),
        ("pandas", "GroupBy" | "BaseGrouper" | "Grouping") => Row::without(&["_cache"]),
        ("pandas", "ExtensionArray") => Row::DEFAULT.scratch(&["_cache", "_readonly"]),
        ("pandas", "NDArrayBacked") => Row::data(frames::backed_array, &["_freq"]),
        ("pandas", "BaseMaskedArray") => Row::data(frames::masked_array, &["_data"]),
        ("pandas", "ArrowExtensionArray") => Row::without(&[]),
        ("pyarrow", "ChunkedArray") => Row::frozen_data(frames::arrow_column, &[]).hiding(&[
            ("chunk", "chunks"),
            ("chunks", "chunks"),
            ("iterchunks", "chunks"),
            ("num_chunks", "num_chunks"),
            ("to_batches", "chunks"),
        ]),
        ("polars", "DataFrame") => Row::data(frames::polars_frame, &["_df"]),
        ("polars", "Series") => Row::data(frames::polars_series, &["_s"]).hiding(&[
            ("chunk_lengths", "chunk_lengths()"),
            ("flags", "flags"),
            ("get_chunks", "chunk_lengths()"),
            ("n_chunks", "n_chunks()"),
        ]),

        // Objects with state that differs from process to process, or changes with use
        ("fsspec", "AbstractFileSystem") => {
            let scratch_members = &["_cache", "_instantiation_lock", "_latest", "_pid"];
            Row { scratch_members, has_unpickled_options: true, ..Row::DEFAULT }
        }
        ("sklearn", "_VectorizerMixin") => Row::without(&["_stop_words_id"]),
        ("sklearn", "BaseSearchCV") => Row::data(models::search_results, &["cv_results_"])
            .scratch(&["refit_time_"])
            .hiding(&[("cv_results_", "cv_results_"), ("refit_time_", "refit_time_")]),
        ("sklearn", "BinaryTree" | "BinaryTree32" | "BinaryTree64") => Row::data(models::neighbour_tree, &[])
            .hiding(&[("get_n_calls", "get_n_calls()"), ("get_tree_stats", "get_tree_stats()")]),
        ("tokenizers", "Tokenizer") => Row::data(models::tokenizer, &[]),
        ("transformers", "PreTrainedTokenizerBase") => Row::without(&["deprecation_warnings", "cache"]),
        ("transformers", "TokenizersBackend" | "PreTrainedTokenizerFast") => {
            Row::data(models::wrapped_tokenizer, &["_tokenizer"]).hiding(&[
                ("_tokenizer", "_tokenizer"),
                ("backend_tokenizer", "_tokenizer"),
                ("save_pretrained", "_tokenizer"),
            ])
        }
        _ => return None,
    })
}

/// Unpickling sets `_typ`. The last three are those of pandas 2.
const PANDAS_CACHES: &[&str] = &["_cache", "_typ", "_item_cache", "_cacher", "_is_copy"];

/// Whether the class is a logger, a lock, a pool or the like.
pub fn is_output(module: &str, name: &str) -> bool {
    row(module, name).is_some_and(|row| matches!(row.kind, Some(InstanceKind::Output(_))))
}

/// Whether the buffer of this class, written in C, is all that its instances hold.
pub fn is_only_a_buffer(module: &str, name: &str) -> bool {
    matches!(
        (module, name),
        ("builtins", "bytearray" | "memoryview")
            | ("pickle", "PickleBuffer")
            | ("array", "array")
            | ("numpy", "ndarray")
    )
}
