//! Lists the files under a path on this machine, named as an upload names them.

use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::formats::layout;

#[derive(Debug)]
pub struct LocalFile {
    /// The file's name in an upload. It reveals no more of the path than has a meaning.
    pub name: String,
    pub path: PathBuf,
}

/// Returns the file at `root`, or all the files below it if it is a folder.
///
/// Links are followed, since `bazel-testlogs` is one. A link that leads nowhere is listed too, so
/// that it gets reported.
pub fn files_at(root: &Path) -> io::Result<Vec<LocalFile>> {
    let is_folder = root.metadata()?.is_dir();
    let root_segments = segments(&std::path::absolute(root)?);

    // Names start at the first folder that PyTorch or Bazel named. Nothing above it is uploaded.
    let layout_start = root_segments
        .iter()
        .position(|name| layout::is_layout_name(name));
    let prefix = match layout_start {
        Some(start) => &root_segments[start..],
        None if is_folder => &[],
        None => &root_segments[root_segments.len().saturating_sub(1)..],
    };
    // Without such a folder, the one that was typed tells one job's `report.xml` from another's.
    let typed_folder = match layout_start {
        Some(_) => None,
        None if is_folder => root.file_name(),
        None => root.parent().and_then(Path::file_name),
    };

    if !is_folder {
        let name = upload_name(typed_folder, prefix);
        let path = root.to_owned();
        return Ok(vec![LocalFile { name, path }]);
    }

    let walk = WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git");
    let mut files = Vec::new();
    for entry in walk {
        let Some(path) = path_to_list(entry)? else {
            continue;
        };
        let below_root = segments(path.strip_prefix(root).unwrap_or(&path));
        let name = upload_name(typed_folder, &[prefix, &below_root].concat());
        files.push(LocalFile { name, path });
    }
    Ok(files)
}

/// Returns the path of a file or a dangling link. Folders and loops of links give None.
fn path_to_list(entry: walkdir::Result<DirEntry>) -> io::Result<Option<PathBuf>> {
    let error = match entry {
        Ok(entry) if entry.file_type().is_file() => return Ok(Some(entry.into_path())),
        Ok(_) => return Ok(None),
        Err(error) => error,
    };
    if error.loop_ancestor().is_some() {
        return Ok(None);
    }
    match error.path() {
        Some(path) if path.is_symlink() && !path.exists() => Ok(Some(path.to_owned())),
        _ => Err(error.into()),
    }
}

fn upload_name(typed_folder: Option<&OsStr>, segments: &[String]) -> String {
    let name = segments.join("/");
    match typed_folder {
        // In a Bazel tree, the folder would become a part of the target's label.
        Some(folder) if !layout::has_bazel_name(&name) => {
            format!("{}/{name}", folder.to_string_lossy())
        }
        _ => name,
    }
}

/// Returns the names in a path, with `.` and `..` resolved.
fn segments(path: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy().into_owned()),
            Component::ParentDir => {
                names.pop();
            }
            _ => {}
        }
    }
    names
}
