gpt2_add_cuda_kernels(attention.cu embed.cu few_rows.cu libraries.cu summarise.cu tiles.cu)
