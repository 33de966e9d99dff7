add_ethosu_model(by_rows SRC ../model/shapes.tflite OPTIMISE Size STREAM_INPUT)
add_executable(rows rows.c)
target_link_libraries(rows PRIVATE by_rows board)
add_ethosu_firmware_test(rows_test BINARY rows)

add_ethosu_model(in_place SRC ../model/shapes.tflite SEPARATE_IO)
add_executable(double_buffer double_buffer.c)
target_link_libraries(double_buffer PRIVATE in_place board)
add_ethosu_firmware_test(double_buffer_test BINARY double_buffer)
