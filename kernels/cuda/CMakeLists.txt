gpt2_add_cuda_kernels(attention.cu embed.cu few_rows.cu long_run.cu many_rows.cu summarise.cu)
