//! What a file's path says about it.

mod bazel;
mod pytorch;

pub use self::bazel::{
    BazelFile, bazel_file, bazel_folder, bazel_label, below_bazel_root, below_possible_bazel_root,
    canonical_label, has_bazel_name,
};
pub use self::pytorch::{
    PytorchJob, is_pytorch_file_log, is_test_data, pytorch_job, pytorch_log_config, pytorch_suite,
    without_module,
};

/// What a file's path or the uploader says about its tests' suite.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Suite {
    /// The tests keep the suites that their file gives them.
    #[default]
    AsWritten,
    /// The uploader's suite, the file's name, or a Bazel label.
    Named(String),
    /// PyTorch's report folder: the module, and the suite that adds a `dist-*` suffix to it.
    Folder { module: String, suite: String },
}

/// Whether a folder's or an archive's name carries meaning, and must stay in its files' paths.
pub fn is_layout_name(name: &str) -> bool {
    bazel::may_be_bazel_root(name) || pytorch::is_pytorch_name(name)
}

/// Returns the last segment of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
