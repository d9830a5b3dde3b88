// A small table in the style of Composable Kernel's. Try `ckgen import examples/ck/table.cpp --target gfx942`.
using Half = ck::half_t;
using Row = ck::tensor_layout::gemm::RowMajor;
using Col = ck::tensor_layout::gemm::ColumnMajor;
using Same = ck::tensor_operation::element_wise::PassThrough;
template <ck::index_t... Sizes>
using S = ck::Sequence<Sizes...>;

// clang-format off
template <typename BLayout>
using Tiles = std::tuple<
  DeviceGemm_Xdl_CShuffleV3<Row, BLayout, Row, Half, Half, Half, float, Half, Same, Same, Same, GemmSpecialization::Default, 128, 96, 64, 32, 8, 8, 32, 32, 3, 1, S<4, 32, 1>, S<1, 0, 2>, S<1, 0, 2>, 2, 8, 8, 0, S<4, 32, 1>, S<1, 0, 2>, S<1, 0, 2>, 2, 8, 8, 0, 1, 1, S<1, 16, 1, 8>, 8>,
  DeviceGemm_Xdl_CShuffleV3<Row, BLayout, Row, Half, Half, Half, float, Half, Same, Same, Same, GemmSpecialization::Default, 128, 96, 64, 32, 8, 8, 32, 32, 3, 1, S<4, 32, 1>, S<1, 0, 2>, S<1, 0, 2>, 2, 2, 8, 0, S<4, 32, 1>, S<1, 0, 2>, S<1, 0, 2>, 2, 2, 8, 0, 1, 1, S<1, 16, 1, 8>, 2>,
  DeviceGemm_Xdl_CShuffleV3<Row, BLayout, Row, Half, Half, Half, float, Half, Same, Same, Same, GemmSpecialization::Default, 64, 16, 48, 16, 4, 4, 16, 16, 1, 3, S<4, 16, 1>, S<1, 0, 2>, S<1, 0, 2>, 2, 4, 4, 0, S<4, 16, 1>, S<1, 0, 2>, S<1, 0, 2>, 2, 4, 4, 0, 1, 1, S<1, 16, 1, 4>, 4>,
  DeviceGemm_Xdl_CShuffleV3<Row, BLayout, Row, ck::f8_t, Half, Half, float, Half, Same, Same, Same, GemmSpecialization::Default, 64, 32, 32, 32, 8, 8, 32, 32, 1, 1, S<4, 16, 1>, S<1, 0, 2>, S<1, 0, 2>, 2, 8, 8, 0, S<4, 16, 1>, S<1, 0, 2>, S<1, 0, 2>, 2, 8, 8, 0, 1, 1, S<1, 16, 1, 4>, 8>>;
// clang-format on

using Instances = std::tuple<Tiles<Row>, Tiles<Col>>;
