suppressPackageStartupMessages(library(Seurat))

job <- jsonlite::read_json("job.json")
n_latent <- job$settings$n_latent
cells <- read.csv("cells.csv", row.names = "cell")
smallest <- min(table(cells$batch))
if (smallest <= max(n_latent, 30)) {
  writeLines(sprintf("Seurat needs over %d cells in each batch, and one has %d", max(n_latent, 30), smallest), "skipped.txt")
  quit()
}
set.seed(job$seed %% .Machine$integer.max)
# The limit is for sending data to other processes, and there are none.
options(future.globals.maxSize = Inf)

counts <- as(Matrix::readMM("counts.mtx"), "CsparseMatrix")
# Seurat rewrites some characters in names, which can make two genes one.
dimnames(counts) <- list(paste0("gene", seq_len(nrow(counts))), rownames(cells))
data <- CreateSeuratObject(counts, meta.data = cells)
rm(counts)
data[["RNA"]] <- split(data[["RNA"]], f = data$batch)
data <- data |>
  NormalizeData(verbose = FALSE) |>
  FindVariableFeatures(nfeatures = job$settings$n_genes, verbose = FALSE) |>
  ScaleData(verbose = FALSE) |>
  RunPCA(npcs = n_latent, verbose = FALSE)

integration <- list(cca = CCAIntegration, rpca = RPCAIntegration)[[commandArgs(trailingOnly = TRUE)]]
# Small batches can have fewer anchors than k.weight asks for. Any other error stands.
for (k_weight in c(100, 50, 30, 20, 10, 5)) {
  integrated <- tryCatch(
    IntegrateLayers(data, integration, new.reduction = "integrated", dims = seq_len(n_latent), k.weight = k_weight, verbose = FALSE),
    error = function(error) {
      too_few <- grepl("k.weight|number of items to replace|subscript out of bounds", conditionMessage(error))
      if (!too_few || k_weight == 5) stop(error)
      message("k.weight = ", k_weight, ": ", conditionMessage(error))
    }
  )
  if (!is.null(integrated)) break
}
jsonlite::write_json(list(k_weight = k_weight), "notes.json", auto_unbox = TRUE)
write.csv(Embeddings(integrated, "integrated"), "embedding.csv")
