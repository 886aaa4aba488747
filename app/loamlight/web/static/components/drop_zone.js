// File selection by drag and drop, a file picker or a directory picker.

import { createActionHandler, createHint, createRow, h } from "../dom.js";

/** Name a file by its relative path, so that the service can group scans by directory. */
function renameFile(file, relativePath) {
  return new File([file], relativePath || file.name);
}

async function readDirectoryEntries(directoryEntry) {
  const reader = directoryEntry.createReader();
  const entries = [];
  // readEntries returns at most 100 entries per call, and an empty array at the end.
  while (true) {
    const chunk = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!chunk.length) return entries;
    entries.push(...chunk);
  }
}

async function readFilesRecursively(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [renameFile(file, entry.fullPath.slice("/".length))];
  }
  const childEntries = await readDirectoryEntries(entry);
  return (await Promise.all(childEntries.map(readFilesRecursively))).flat();
}

async function readDroppedFiles(dataTransfer) {
  const fileLists = [...dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? readFilesRecursively(entry) : [item.getAsFile()];
    });
  return (await Promise.all(fileLists)).flat();
}

function createFilePicker(label, onFiles, inputAttributes) {
  const input = h("input", { type: "file", hidden: true, multiple: true, ...inputAttributes });
  input.addEventListener("change", () => {
    onFiles([...input.files].map((file) => renameFile(file, file.webkitRelativePath)));
    // Selecting the same file again fires a change event only after a reset.
    input.value = "";
  });
  return [h("button", { type: "button", onclick: () => input.click() }, label), input];
}

/**
 * Create the drop zone for scan files.
 * @param {object} options
 * @param {(files: File[]) => void} options.onFiles Called with each drop or selection.
 * @param {Element} options.summary Shown at the bottom of the zone.
 * @param {Element} options.output Shows progress and errors while dropped directories are read.
 */
export function createDropZone({ onFiles, summary, output }) {
  const dropZone = h(
    "div",
    { class: "card drop-zone" },
    h("h2", null, "Drop scan files, a folder or a zip file here"),
    createHint("ASD, .sed, .sig, OPUS, JCAMP-DX and ENVI files, ViewSpec exports, and CSV, Excel or Parquet tables"),
    createRow(
      createFilePicker("Select files", onFiles),
      createFilePicker("Select a folder", onFiles, { webkitdirectory: true }),
    ),
    summary,
  );
  const handleDrop = createActionHandler(output, async (event) => {
    dropZone.classList.remove("drag-over");
    onFiles(await readDroppedFiles(event.dataTransfer));
  });
  dropZone.addEventListener("dragover", (event) => {
    event.preventDefault();
    dropZone.classList.add("drag-over");
  });
  dropZone.addEventListener("dragleave", () => dropZone.classList.remove("drag-over"));
  dropZone.addEventListener("drop", handleDrop);
  return dropZone;
}
