add_ethosu_bundle(vision SRCS ../model/shapes.tflite ../model/stripes.tflite OPTIMISE Size)

add_executable(bundle main.c)
target_link_libraries(bundle PRIVATE vision board)

add_ethosu_model_test(vision_test MODEL vision)
add_ethosu_firmware_test(bundle_test BINARY bundle)
