# Writes R objects of simulated counts, and what R itself reports of each:  Rscript write.R FOLDER seurat|sce
# The files beside this script come from Seurat 3, 4 and 5, and from SingleCellExperiment.
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
suppressPackageStartupMessages(library(Matrix))
set.seed(1)

simulated <- function(features, cells) {
  values <- rpois(length(features) * length(cells), 1.5)
  as(matrix(as.numeric(values), length(features), dimnames = list(features, cells)), "CsparseMatrix")
}
cells <- paste0("cell", 1:24)
genes <- c("CD4", "RPL13", "SLC2A1", "MT-CO1", paste0("ZNF", 1:16))
counts <- simulated(genes, cells)
peaks <- simulated(paste0("chr1-", 1:12 * 1000, "-", 1:12 * 1000 + 500), cells)
antibodies <- simulated(c("CD3", "CD8", "CD19"), cells)
components <- matrix(round(rnorm(48), 2), 24, dimnames = list(cells, c("PC_1", "PC_2")))
columns <- data.frame(
  cell_type = factor(rep(c("T", "B\u00e9ta", NA), 8)),
  donor = rep(c("d1", NA, "d2", "d2"), 6),
  plate = rep(c(1L, 2L, NA), 8),
  treated = rep(c(TRUE, FALSE, NA), 8),
  dose = rep(c(0.5, NA), 12),
  number = as.character(1:24),
  row.names = cells
)

save_with_report <- function(object, name, counts, columns, embedding, ...) {
  saveRDS(object, paste0(name, ".rds"), ...)
  report <- data.frame(columns, pc = embedding[, 1], t(as.matrix(counts)), check.names = FALSE)
  write.csv(report, paste0(name, ".csv"), fileEncoding = "UTF-8")
}

if (arguments[2] == "seurat") {
  suppressPackageStartupMessages(library(Seurat))
  version <- packageVersion("Seurat")$major
  save_seurat <- function(object, name, joined = object, ...) {
    found <- if (version >= 5) LayerData(joined, "counts", assay = "RNA") else GetAssayData(joined, "counts", "RNA")
    save_with_report(object, name, found[, colnames(object)], object[[names(columns)]], Embeddings(object, "pca"), ...)
  }
  object <- NormalizeData(CreateSeuratObject(counts, meta.data = columns), verbose = FALSE)
  object <- ScaleData(object, features = genes, verbose = FALSE)
  object[["pca"]] <- CreateDimReducObject(components, key = "PC_", assay = "RNA")
  if (version >= 5) object <- FindNeighbors(object, dims = 1:2, k.param = 5, verbose = FALSE)
  object[["ADT"]] <- CreateAssayObject(antibodies)
  object[["SCT"]] <- CreateAssayObject(counts * 2)
  object@misc <- list(bytes = as.raw(1:3), fit = lm(mpg ~ wt, mtcars), helper = compiler::cmpfun(sd))
  DefaultAssay(object) <- "SCT"
  save_seurat(object, paste0("seurat", version), compress = "xz")
  object@misc <- list()
  if (version >= 5) {
    DefaultAssay(object) <- "RNA"
    object[["peaks"]] <- CreateAssayObject(peaks)
    split_object <- object
    split_object[["RNA"]] <- split(object[["RNA"]], f = rep(c("a", "b", "c"), 8))
    save_seurat(split_object, "seurat5_split", JoinLayers(split_object))
  } else if (version == 4) {
    save_seurat(object[, 5:20], "seurat4_subset", version = 2, compress = "bzip2")
  }
} else {
  suppressPackageStartupMessages(library(SingleCellExperiment))
  save_sce <- function(object, name) {
    save_with_report(object, name, counts(object), as.data.frame(colData(object)), reducedDim(object, "PCA"))
  }
  object <- SingleCellExperiment(
    list(logcounts = log1p(counts), counts = counts),
    colData = columns, rowData = DataFrame(gene_id = sprintf("ENSG%011d", 1:20)), reducedDims = list(PCA = components)
  )
  altExp(object, "ADT") <- SummarizedExperiment(list(counts = antibodies))
  save_sce(object, "sce")
  counts(object) <- matrix(as.integer(as.matrix(counts)), 20, dimnames = dimnames(counts))
  object$donor <- Rle(object$donor)
  rowRanges(object) <- setNames(GRanges("chr1", IRanges(1:20 * 100, width = 50)), genes)
  save_sce(object, "sce_dense")
  saveRDS(counts, "matrix.rds", compress = FALSE)
  saveRDS(as.data.frame(as.matrix(counts)), "frame.rds")
  saveRDS(list(one = counts, two = simulated(genes, cells)), "list.rds")
  save(counts, columns, file = "workspace.RData")
}
