add_ethosu_model(shapes SRC ../model/shapes.tflite CPU_OPS none MAX_SRAM 16K)

add_executable(classifier main.c)
target_link_libraries(classifier PRIVATE shapes board)

add_ethosu_model_test(shapes_test MODEL shapes)
add_ethosu_firmware_test(classifier_test BINARY classifier)
